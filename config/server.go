package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// PasswordVariable holds the password for a DSN given on the command line.
const PasswordVariable = "MAINTD_PASSWORD"

// Server is one SQL Server instance, and the limits on what runs there.
type Server struct {
	// Name is the config's, or the address of a DSN given on the command line.
	Name string
	// DSN lacks a password that is kept apart from it: see Connect.
	DSN        sqlserver.DSN
	MaxReaders int
	// MaxCores is 0 for all that the server has.
	MaxCores                  int
	MaxBackups, MaxLogBackups int
	Limits                    []Limit
	MaxAge                    MaxAge
	Enabled                   bool

	password Secret
}

// Limit bounds the work of all the servers that name it together. Zero sets no bound.
type Limit struct {
	Name    string `yaml:"-"`
	Readers int    `yaml:"readers" min:"1" help:"Most maintenance statements at once on these servers together."`
	Backups int    `yaml:"backups" min:"1" help:"Most full and differential backups at once on these servers together."`
}

// MaxAge is how old a database's last backups and good check may be. Zero accepts any age.
type MaxAge struct {
	Full  value.Duration `yaml:"full" off:"true" help:"Greatest age of the last full backup. Default 8d."`
	Diff  value.Duration `yaml:"diff" off:"true" help:"Greatest age of the last full or differential backup. Default 2d."`
	Log   value.Duration `yaml:"log" off:"true" help:"Greatest age of the last log backup, where the recovery model needs them. Default 2h."`
	Check value.Duration `yaml:"check" off:"true" help:"Greatest age of the last good integrity check. Default 15d."`
}

// Connect returns the DSN with its password, which is read now: a file may have been rotated.
func (s Server) Connect() (sqlserver.DSN, error) {
	password, err := s.password.Read()
	if err != nil {
		return sqlserver.DSN{}, fmt.Errorf("the password for server %s: %w", s.Name, err)
	}
	if password == "" {
		return s.DSN, nil
	}
	return s.DSN.WithPassword(password), nil
}

// Pool returns a pool for the server, which the caller closes. A nil dialer uses the network.
func (s Server) Pool(dialer sqlserver.Dialer) (*sqlserver.Pool, error) {
	dsn, err := s.Connect()
	if err != nil {
		return nil, err
	}
	return sqlserver.NewPool(dsn, dialer), nil
}

func (s *Server) setReaders(limit tasks.Limit, readers int) {
	switch limit {
	case tasks.MaxReaders:
		s.MaxReaders = readers
	case tasks.MaxBackups:
		s.MaxBackups = readers
	case tasks.MaxLogBackups:
		s.MaxLogBackups = readers
	}
}

// at reports whether a DSN leads to this server.
func (s Server) at(dsn sqlserver.DSN) bool { return strings.EqualFold(s.DSN.Address(), dsn.Address()) }

func (s Server) withPassword(handed map[string]Password) Server {
	if password, ok := handed[s.Name]; ok {
		s.password.handed = &password
	}
	return s
}

// Secret says where a password or token is kept. The zero value is no secret.
type Secret struct {
	Env, File string
	// handed stands in for both when another process has read them.
	handed *Password
}

// Read returns the secret, or "" if none is configured.
func (s Secret) Read() (string, error) {
	switch {
	case s.handed != nil && s.handed.Error != "":
		return "", errors.New(s.handed.Error)
	case s.handed != nil:
		return s.handed.Text, nil
	case s.Env == "" && s.File == "":
		return "", nil
	}
	return value.ReadSecret(s.Env, s.File)
}
