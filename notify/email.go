package notify

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/wneessen/go-mail"
)

// send writes to one recipient, so that a refused address costs the others nothing.
func (e Email) send(ctx context.Context, read secretReader, to string, event Event) error {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(message.From(e.From), message.To(to)); err != nil {
		return refusal{err}
	}
	message.Subject(event.title())
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, event.Summary+"\n\n"+strings.Join(event.lines(), "\n")+"\n")

	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	client, err := e.client(ctx, read)
	if err != nil {
		return err
	}
	err = client.DialAndSendWithContext(ctx, message)
	if message.IsDelivered() { // a failed goodbye is no reason to send it again
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if message.HasSendError() {
		err = message.SendError()
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok && e.User != "" {
		password, _ := read(e.PasswordEnv, e.PasswordFile) // it was read a moment ago
		err = &textproto.Error{Code: reply.Code, Msg: withoutPassword(reply.Msg, password)}
	}
	err = fmt.Errorf("mail server %s: %w", e.address(), err)
	if smtpCode(err) >= 500 {
		return refusal{err}
	}
	return err
}

var base64Word = regexp.MustCompile(`[A-Za-z0-9+/]{4,}={0,2}`)

// withoutPassword cleans a reply that repeats the login, as it is or as it was sent.
func withoutPassword(reply, password string) string {
	const hidden = "(hidden)"
	if password == "" {
		return reply
	}
	reply = base64Word.ReplaceAllStringFunc(reply, func(word string) string {
		if decoded, _ := base64.StdEncoding.DecodeString(word); strings.Contains(string(decoded), password) {
			return hidden
		}
		return word
	})
	return strings.ReplaceAll(reply, password, hidden)
}

func (e Email) address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

func smtpCode(err error) int {
	if sending, ok := errors.AsType[*mail.SendError](err); ok {
		return sending.ErrorCode()
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return reply.Code
	}
	return 0
}

// client reads the secrets, and returns a client whose connection ends with ctx.
// By itself, the library heeds a context only while it dials.
func (e Email) client(ctx context.Context, read secretReader) (*mail.Client, error) {
	trust, err := e.trust()
	if err != nil {
		return nil, err
	}
	dial := new(net.Dialer).DialContext
	policy := mail.TLSMandatory
	switch e.TLS {
	case "none":
		policy = mail.NoTLS
	case "implicit":
		// This policy lets the library see that the connection is encrypted already.
		dial = (&tls.Dialer{Config: trust}).DialContext
		policy = mail.TLSOpportunistic
	}
	options := []mail.Option{
		mail.WithTLSPolicy(policy), mail.WithTLSConfig(trust), mail.WithTimeout(attemptTimeout),
		mail.WithDialContextFunc(func(_ context.Context, network, _ string) (net.Conn, error) {
			conn, err := dial(ctx, network, e.address())
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		}),
	}
	if e.User != "" {
		var auth mail.SMTPAuthType
		password, err := read(e.PasswordEnv, e.PasswordFile)
		if err := errors.Join(err, auth.UnmarshalString(e.Auth)); err != nil {
			return nil, err
		}
		options = append(options, mail.WithSMTPAuth(auth), mail.WithUsername(e.User), mail.WithPassword(password))
	}
	return mail.NewClient(e.Host, options...)
}

func (e Email) trust() (*tls.Config, error) {
	config := &tls.Config{ServerName: e.Host}
	if e.CAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(e.CAFile)
	if err != nil {
		return nil, err
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", e.CAFile)
	}
	return config, nil
}
