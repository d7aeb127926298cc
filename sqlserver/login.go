package sqlserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	driver "github.com/microsoft/go-mssqldb"
	_ "github.com/microsoft/go-mssqldb/integratedauth/krb5" // authenticator=krb5
)

const loginTimeout = 15 * time.Second

// Dialer opens the network connection to a server.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// programName is how maintd's sessions show in sys.dm_exec_sessions.
func (d DSN) programName() string {
	if name := d.params["app name"]; name != "" {
		return name
	}
	return "maintd"
}

func (d DSN) connector() (*driver.Connector, error) {
	config, err := d.config()
	if err != nil {
		return nil, err
	}
	if d.token != nil {
		return d.entraConnector(config)
	}
	return driver.NewConnectorConfig(config), nil
}

// login opens a connection of its own, outside any database/sql pool: reuse
// from there would reset the session and lose its mark.
func login(ctx context.Context, dsn DSN, dialer Dialer) (*Session, error) {
	s, err := loginOnce(ctx, dsn, dialer)
	if errors.Is(err, errHungUp) { // a server that was going down will not do it twice
		s, err = loginOnce(ctx, dsn, dialer)
	}
	if dsn.token != nil && LoginRefused(err) {
		dsn.token.forget()
	}
	return s, err
}

func loginOnce(ctx context.Context, dsn DSN, dialer Dialer) (*Session, error) {
	connector, err := dsn.connector()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	sockets := &sockets{dialer: dialer}
	connector.Dialer = sockets
	// The driver's handshake ignores its context, so a mute server is cut off.
	inTime := context.AfterFunc(ctx, sockets.close)

	db := sql.OpenDB(connector)
	conn, err := db.Conn(ctx)
	if !inTime() {
		err = fmt.Errorf("%w to the login within %s", ErrSilent, loginTimeout)
	}
	s := &Session{db: db, conn: conn, sockets: sockets}
	if err != nil {
		s.Close()
		return nil, explainLogin(dsn, err)
	}
	return s, nil
}

// explainLogin adds the next step to a failed login, and tells a server that
// is away from one that will keep refusing. The driver flattens most causes to text.
func explainLogin(dsn DSN, err error) error {
	switch refusal := serverError(err); {
	case refusal != nil && Has(refusal, CannotOpenDatabase):
		return fmt.Errorf("cannot log in to %s: %w; check the database's name and the login's access to it", dsn.Address(), refusal)
	case refusal != nil && LoginRefused(refusal) && dsn.usesOwnAccount() && runtime.GOOS != "windows":
		return fmt.Errorf(`cannot log in to %s: %w; Integrated Security, or a DSN without a user, works only on Windows. `+
			`Give a SQL login or DOMAIN\user with its password, or use Kerberos: see docs/connections.md`, dsn.Address(), refusal)
	case refusal != nil && Classify(refusal) == Permanent:
		return fmt.Errorf("cannot log in to %s: %w; check the user and the password", dsn.Address(), refusal)
	case refusal != nil:
		return Mark(Away, fmt.Errorf("cannot log in to %s: %w", dsn.Address(), refusal))
	case errors.Is(err, errNoToken):
		return fmt.Errorf("cannot log in to %s: %w; see docs/connections.md", dsn.Address(), err)
	case says(err, "TLS Handshake failed"):
		return explainHandshake(dsn, err)
	case says(err, "does not support encryption"):
		return fmt.Errorf("%s does not offer encryption; give it a certificate, "+
			"or add encrypt=disable to the DSN to send everything in the clear", dsn.Address())
	case says(err, "Networking_Error"):
		return Mark(Away, fmt.Errorf("cannot reach the Kerberos KDC for %s: %w; check the realm's kdc in krb5.conf", dsn.Address(), err))
	case says(err, "krb5", "[Root cause:", "KRB Error", "keytab", "Credential", "credential cache", "SSPI", "InitializeSecurityContext"):
		return fmt.Errorf("cannot log in to %s: %w; see docs/connections.md", dsn.Address(), err)
	case strings.Contains(dsn.params["server"], `\`) && dsn.params["port"] == "":
		return Mark(Away, fmt.Errorf("cannot reach %s: %w; check that the instance is up "+
			"and that SQL Server Browser answers on UDP port 1434, or give the instance's port", dsn.Address(), err))
	}
	return Mark(Away, fmt.Errorf("cannot reach %s: %w; check the host and port, and that the server is up", dsn.Address(), err))
}

func says(err error, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// sockets remembers what one login dialled, so that it can be watched and cut off.
type sockets struct {
	dialer Dialer

	mu       sync.Mutex
	open     []net.Conn
	closed   bool
	lastRead time.Time
}

// socket tells its sockets when the server has sent something.
type socket struct {
	net.Conn
	of *sockets
}

func (s socket) Read(buffer []byte) (int, error) {
	n, err := s.Conn.Read(buffer)
	if n > 0 {
		s.of.mu.Lock()
		s.of.lastRead = time.Now()
		s.of.mu.Unlock()
	}
	return n, err
}

// heard is when the server last sent something.
func (s *sockets) heard() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastRead
}

func (s *sockets) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := s.dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		conn.Close()
		return nil, net.ErrClosed
	}
	s.open = append(s.open, conn)
	return socket{conn, s}, nil
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, conn := range s.open {
		conn.Close()
	}
}
