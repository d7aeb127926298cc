package sqlserver

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/go-krb5/krb5/iana/errorcode"
	"github.com/go-krb5/krb5/messages"
	"github.com/go-krb5/krb5/types"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/simulator/tds"
)

const secret = "s3cret-for-the-test"

// listen serves a loopback port until the test ends, and returns its address.
func listen(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serve(conn)
			conn.Close()
		}
	})
	return listener.Addr().String()
}

// heard is a login as the server saw it, and the bytes that carried it.
type heard struct {
	tds.Login
	wire []byte
}

type tapped struct {
	net.Conn
	wire bytes.Buffer
}

func (c *tapped) Read(b []byte) (int, error) { return io.TeeReader(c.Conn, &c.wire).Read(b) }

// tryLogin logs in to a server that accepts whoever gets as far as asking.
func tryLogin(t *testing.T, user *url.Userinfo, settings string) (heard, error) {
	t.Helper()
	logins := make(chan heard, 1)
	address := listen(t, func(raw net.Conn) {
		tap := &tapped{Conn: raw}
		conn, login, err := tds.Accept(tap, tds.Unsupported, tls.Certificate{})
		if logins <- (heard{login, tap.wire.Bytes()}); err == nil {
			conn.LoginAck(16, 1000)
			_ = conn.End(0)
		}
	})
	dsn, err := ParseDSN((&url.URL{Scheme: "sqlserver", User: user, Host: address, RawQuery: "encrypt=disable&" + settings}).String())
	if err != nil {
		t.Fatal(err)
	}
	s, err := login(t.Context(), dsn, new(net.Dialer))
	if err == nil {
		s.Close()
	} else if strings.Contains(err.Error(), secret) {
		t.Errorf("the error shows the secret: %v", err)
	}
	return <-logins, err
}

func TestEntraAccessToken(t *testing.T) {
	got, err := tryLogin(t, url.UserPassword("", secret), "fedauth=ActiveDirectoryServicePrincipalAccessToken")
	if err != nil || got.Token != secret || got.Password != "" {
		t.Errorf("login %+v, error %v", got.Login, err)
	}
}

func TestWithoutWindowsIntegratedSecurityGetsItsOwnAdvice(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows would log in")
	}
	server := simtest.Start(t, simtest.Shop(), simulator.Options{})
	err := logInAndOut(t, mustParse(t, "Server=127.0.0.1;Integrated Security=SSPI;TrustServerCertificate=True"), server)
	if !LoginRefused(err) || !strings.Contains(err.Error(), "only on Windows") {
		t.Error(err)
	}
}

func TestADomainUserLogsInByWindowsAuthentication(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows would ask its domain")
	}
	got, err := tryLogin(t, url.UserPassword(`CORP\maintd`, secret), "")
	if err != nil || !bytes.Contains(got.wire, []byte("NTLMSSP\x00")) || got.User != "" || got.Password != "" {
		t.Errorf("login %+v, error %v", got.Login, err)
	}
}

// A login that is tried again and again would lock its account out.
func TestKerberosFailuresAreRetriedOnlyForASilentKDC(t *testing.T) {
	refusing := listen(t, func(conn net.Conn) {
		var length uint32
		if binary.Read(conn, binary.BigEndian, &length) == nil {
			_, _ = io.CopyN(io.Discard, conn, int64(length))
		}
		refusal := messages.NewKRBError(types.NewPrincipalName(1, "krbtgt"), "CORP.INVALID", errorcode.KDC_ERR_KEY_EXPIRED, "")
		reply, _ := refusal.Marshal()
		_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...))
	})
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return url.QueryEscape(path)
	}
	realm := func(kdc string) string {
		return file("[libdefaults]\ndefault_realm = CORP.INVALID\nnoaddresses = true\n[realms]\nCORP.INVALID = {\nkdc = " + kdc + "\n}\n")
	}
	password, keytab := url.UserPassword("maintd", secret), url.User("maintd")
	for _, c := range []struct {
		name     string
		user     *url.Userinfo
		settings string
		class    Class
		says     string
	}{
		{"a refusal", password, realm(refusing), Permanent, "docs/connections.md"},
		{"a silent KDC", password, realm(listen(t, func(net.Conn) {})), Away, "KDC"},
		{"no config", password, file("") + "-missing", Permanent, "krb5 config"},
		{"no keytab", keytab, realm(refusing) + "&krb5-keytabfile=" + file("") + "-missing", Permanent, "krb5-keytabfile"},
		{"a damaged keytab", keytab, realm(refusing) + "&krb5-keytabfile=" + file("not one"), Permanent, "keytab"},
	} {
		_, err := tryLogin(t, c.user, "authenticator=krb5&krb5-dnslookupkdc=false&krb5-configfile="+c.settings)
		if Classify(err) != c.class || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s: class %v, error %v", c.name, Classify(err), err)
		}
	}
}
