package notify

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/value"
)

// mailServer speaks enough SMTP on loopback. It refuses the recipient nobody@,
// defers busy@, and says nothing to mute@.
type mailServer struct {
	mode  string
	tls   *tls.Config
	mails chan string
	muted chan struct{}
}

// serveMail returns a server and validated settings that reach it.
func serveMail(t *testing.T, mode string) (*mailServer, *Email) {
	donor := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	donor.Close()
	s := &mailServer{mode, &tls.Config{Certificates: donor.TLS.Certificates}, make(chan string, 10), make(chan struct{})}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var connections sync.WaitGroup
	t.Cleanup(func() { listener.Close(); connections.Wait() })
	connections.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Go(func() { s.talk(conn) })
		}
	})

	e := &Email{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, TLS: mode, CAFile: filepath.Join(t.TempDir(), "ca.pem"),
		From: "maintd <maintd@example.com>", To: value.List{"dba@example.com"}}
	must(t, os.WriteFile(e.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	if mode != "none" {
		e.User, e.PasswordEnv = "maintd", "MAIL_PASSWORD"
		t.Setenv("MAIL_PASSWORD", "s3cr3t")
	}
	must(t, (&Target{Email: e}).Validate("."))
	return s, e
}

func (s *mailServer) talk(conn net.Conn) {
	defer conn.Close()
	text, encrypted, admitted := textproto.NewConn(conn), s.mode == "implicit", s.mode == "none"
	if encrypted {
		text = textproto.NewConn(tls.Server(conn, s.tls))
	}
	for reply := "220 ready"; text.PrintfLine("%s", reply) == nil; {
		if reply == "220 go ahead" {
			text, encrypted = textproto.NewConn(tls.Server(conn, s.tls)), true
		}
		line, err := text.ReadLine()
		switch verb, _, _ := strings.Cut(line, " "); {
		case err != nil, verb == "QUIT": // hanging up without a goodbye
			return
		case verb == "EHLO" && encrypted:
			reply = "250-hello\r\n250 AUTH PLAIN"
		case verb == "EHLO" && s.mode == "starttls":
			reply = "250-hello\r\n250 STARTTLS"
		case verb == "STARTTLS":
			reply = "220 go ahead"
		case line == "AUTH PLAIN "+base64.StdEncoding.EncodeToString([]byte("\x00maintd\x00s3cr3t")):
			reply, admitted = "235 welcome", true
		case verb == "AUTH":
			sent, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(line, "AUTH PLAIN "))
			reply = fmt.Sprintf("535 no such login: %s, %q", line, sent)
		case verb == "MAIL" && !admitted:
			reply = "535 who are you"
		case strings.Contains(line, "<nobody@"):
			reply = "550 no such user"
		case strings.Contains(line, "<busy@"):
			reply = "451 try later"
		case strings.Contains(line, "<mute@"):
			close(s.muted)
			_, _ = io.Copy(io.Discard, conn)
			return
		case verb == "DATA":
			_ = text.PrintfLine("354 go on")
			body, _ := text.ReadDotBytes()
			s.mails <- string(body)
			reply = "250 taken"
		default:
			reply = "250 ok"
		}
	}
}

func TestMailIsPlainTextInEveryTLSMode(t *testing.T) {
	for _, mode := range []string{"starttls", "implicit", "none"} {
		s, e := serveMail(t, mode)
		must(t, e.send(t.Context(), value.ReadSecret, e.To[0], awkward.plain()))
		message, err := mail.ReadMessage(strings.NewReader(<-s.mails))
		must(t, err)
		subject, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
		must(t, err)
		if subject != awkwardText[0] || message.Header.Get("Bcc") != "" || !strings.HasPrefix(message.Header.Get("Content-Type"), "text/plain") {
			t.Errorf("%s: header %q", mode, message.Header)
		}
		body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
		if err != nil || !strings.Contains(string(body), strings.Join(awkwardText[1:], "\n")) {
			t.Errorf("%s: body %q, %v", mode, body, err)
		}
	}
}

func TestMailFailures(t *testing.T) {
	for name, c := range map[string]struct {
		server  string
		change  func(*Email)
		want    string
		refused bool
	}{
		"wrong password":      {"starttls", func(e *Email) { e.PasswordEnv = "WRONG_PASSWORD" }, "535", true},
		"no password":         {"starttls", func(e *Email) { e.PasswordEnv = "MAINTD_NOT_SET" }, "MAINTD_NOT_SET is not set", false},
		"unknown certificate": {"starttls", func(e *Email) { e.CAFile = "" }, "certificate", false},
		"the same, implicit":  {"implicit", func(e *Email) { e.CAFile = "" }, "certificate", false},
		"no STARTTLS":         {"none", func(e *Email) { e.TLS = "starttls" }, "does not support STARTTLS", false},
		"deferred":            {"none", func(e *Email) { e.To[0] = "busy@example.com" }, "451", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WRONG_PASSWORD", "s3cr3t2")
			s, e := serveMail(t, c.server)
			c.change(e)
			err := e.send(t.Context(), value.ReadSecret, e.To[0], failure)
			_, refused := errors.AsType[refusal](err)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cr3t") || refused != c.refused || len(s.mails) > 0 {
				t.Errorf("refused %v, %d sent: %v", refused, len(s.mails), err)
			}
		})
	}
}

func TestOneRefusedAddressCostsTheOthersNothing(t *testing.T) {
	s, e := serveMail(t, "none")
	e.To = value.List{"a@example.com", "nobody@example.com", "b@example.com"}
	o := own(t, t.TempDir(), map[string]Target{"dba": {Email: e}})
	o.queue(failure)
	o.Drain(t.Context())
	if left := o.left(); len(s.mails) != 2 || len(left) != 1 || left[0].State != broker.Quarantined || !strings.Contains(left[0].LastError, "550") {
		t.Errorf("%d sent, left %+v", len(s.mails), left)
	}
}

func TestAMuteMailServerIsLeftAtOnce(t *testing.T) {
	s, e := serveMail(t, "none")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-s.muted; cancel() }()
	if err := e.send(ctx, value.ReadSecret, "mute@example.com", failure); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
