package sqlserver

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
	"github.com/maintd/maintd/simulator/tds"
)

func mustParse(t testing.TB, text string) DSN {
	t.Helper()
	dsn, err := ParseDSN(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return dsn
}

// logInAndOut returns the error of one login.
func logInAndOut(t *testing.T, dsn DSN, dialer Dialer) error {
	s, err := login(t.Context(), dsn, dialer)
	if err == nil {
		s.Close()
	}
	return err
}

func startOldServer(t *testing.T) *simulator.Server {
	return simtest.Start(t, estate.Estate{Server: estate.Server{Version: 2016, SHA1Certificate: true}}, simulator.Options{})
}

func TestAFailedHandshakeHasItsOwnAdviceAndIsNotWaitedFor(t *testing.T) {
	old, recent := startOldServer(t), simtest.Start(t, simtest.Shop(), simulator.Options{})
	withoutTDS8 := simtest.Start(t, simtest.Shop(), simulator.Options{Encryption: tds.Unsupported})
	for _, c := range []struct {
		server           *simulator.Server
		settings, advice string
	}{
		{old, "", "GODEBUG=tlssha1=1"},
		{old, "&encrypt=false", "GODEBUG=tlssha1=1"},
		{recent, "&packet+size=512", "remove packet size"},
		{recent, "&tlsmin=1.3", "tlsmin"},
		{withoutTDS8, "&encrypt=strict", "SQL Server 2022"},
	} {
		err := logInAndOut(t, mustParse(t, c.server.DSN()+c.settings), c.server)
		if text := fmt.Sprint(err); Passing(err) || !strings.Contains(text, c.advice) || strings.Contains(text, "host and port") {
			t.Errorf("%q: class %v, error %v", c.settings, Classify(err), err)
		}
	}
}

func TestSHA1CanBeAllowed(t *testing.T) {
	t.Setenv("GODEBUG", "tlssha1=1")
	old := startOldServer(t)
	if err := logInAndOut(t, mustParse(t, old.DSN()), old); err != nil {
		t.Error(err)
	}
}

// inTurn dials each of its servers once, and the last one from then on.
type inTurn []*simulator.Server

func (servers *inTurn) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	server := (*servers)[0]
	if len(*servers) > 1 {
		*servers = (*servers)[1:]
	}
	return server.DialContext(ctx, network, address)
}

// A server that goes down during a handshake hangs up just as an old one does.
func TestAHandshakeThatAnOutageCutsOffIsWaitedFor(t *testing.T) {
	hangsUp := startOldServer(t)
	up, down := simtest.Start(t, simtest.Shop(), simulator.Options{}), simtest.Start(t, simtest.Shop(), simulator.Options{})
	down.GoAway()
	dsn := mustParse(t, up.DSN())
	if err := logInAndOut(t, dsn, &inTurn{hangsUp, up}); err != nil {
		t.Errorf("after one broken handshake: %v", err)
	}
	if err := logInAndOut(t, dsn, &inTurn{hangsUp, down}); Classify(err) != Away {
		t.Errorf("from a server that went down: class %v, error %v", Classify(err), err)
	}

	pool := NewPool(dsn, &inTurn{up, hangsUp})
	defer pool.Close()
	first, err := pool.Get(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer first.Release()
	if _, err := pool.Get(t.Context(), ""); Classify(err) != Away {
		t.Errorf("from a server that has shaken hands before: class %v, error %v", Classify(err), err)
	}
}

// SQL Server 2017 makes such certificates. The godebug line of go.mod lets Go read them.
func TestACertificateWithANegativeSerialNumberCanBeTrusted(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	const serial = "\x7fserial"
	template := &x509.Certificate{SerialNumber: new(big.Int).SetBytes([]byte(serial))}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	der[strings.Index(string(der), serial)] = 0x80 // Go will not make one
	address := listen(t, func(raw net.Conn) {
		conn, _, err := tds.Accept(raw, tds.Offered, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private})
		if err == nil {
			conn.LoginAck(14, 3456)
			_ = conn.End(0)
		}
	})
	if err := logInAndOut(t, mustParse(t, "sqlserver://u:p@"+address+"?trustservercertificate=true"), new(net.Dialer)); err != nil {
		t.Error(err)
	}
}

func TestStrictEncryptionIsNotToldToTrustAnyCertificate(t *testing.T) {
	advice := explainHandshake(mustParse(t, "sqlserver://u:p@db1?encrypt=strict"), errors.New("x509: unknown authority")).Error()
	if !strings.Contains(advice, "servercertificate=") || strings.Contains(advice, "trustservercertificate=true") {
		t.Error(advice)
	}
}
