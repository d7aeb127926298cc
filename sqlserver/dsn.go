package sqlserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// DSN says where a server is and how to log in. It prints without its secrets.
type DSN struct {
	// params are by the driver's names.
	params map[string]string
	// token is shared by a DSN's copies. It is nil unless they log in with Entra ID.
	token *keptToken
}

const dsnExample = "sqlserver://user@host:1433"

var (
	fileKeys = []string{
		"certificate", "servercertificate", "clientcertpath", "tokenfilepath", "krb5-configfile", "krb5-keytabfile", "krb5-credcachefile",
	}
	secretKeys = []string{"password", "clientassertion"}
)

// ParseDSN reads a sqlserver:// URL, or a connection string of .NET, ODBC, OLE DB or JDBC.
// Its errors never quote a value, or anything else that may be a piece of a password.
func ParseDSN(text string) (DSN, error) {
	settings, err := splitDSN(strings.TrimSpace(text))
	if err != nil {
		return DSN{}, err
	}
	params, err := readSettings(settings)
	if err != nil {
		return DSN{}, err
	}
	for _, read := range []func(map[string]string) error{readAddress, readPartner, readChoices, readAuthentication} {
		if err := read(params); err != nil {
			return DSN{}, err
		}
	}
	settleEncryption(params)
	dsn := DSN{params: params}
	if params["fedauth"] != "" {
		dsn.token = newKeptToken()
	}
	if _, err := dsn.config(); err != nil {
		return DSN{}, err
	}
	return dsn, nil
}

// config is the DSN for the driver.
func (d DSN) config() (msdsn.Config, error) {
	if d.usesOwnAccount() {
		d = d.with("user id", "")
	}
	config, err := msdsn.Parse(d.with("app name", d.programName()).
		with("database", cmp.Or(d.params["database"], "master")). // the login's default one may be offline, or on another replica
		with("disableretry", "true").
		with("log", "3"). // errors and messages, to messageSink
		Reveal())
	if err != nil {
		return config, explainParse(err)
	}
	return config, nil
}

// explainParse names the setting that the driver refused. The driver's own
// text can repeat parts of the password.
func explainParse(err error) error {
	text := fold(err.Error())
	switch {
	case strings.HasPrefix(text, "failedtosetuptls"):
		return errors.New("the certificate file named in the DSN cannot be read; it must exist and end in .pem or .der")
	case strings.HasPrefix(text, "cannotspecifyboth"):
		return errors.New("the DSN's servercertificate pins one certificate; remove certificate and hostnameincertificate")
	}
	for key := range honoured {
		if strings.HasPrefix(text, "invalid"+fold(key)) || strings.HasPrefix(text, "invalidtcp"+fold(key)) {
			return invalidValue(key)
		}
	}
	return errors.New("the DSN cannot be read; write it like " + dsnExample)
}

func invalidValue(key string) error {
	return fmt.Errorf("the DSN's %q has a value that is not valid", key)
}

// usesOwnAccount reports whether the login is the Windows account that runs maintd.
// Office writes a user beside Trusted_Connection, which counts only with a password.
func (d DSN) usesOwnAccount() bool {
	if d.params["fedauth"] != "" || d.params["authenticator"] != "" {
		return false
	}
	return d.User() == "" || d.params["integrated security"] != "" && !d.HasPassword()
}

// WithPassword returns the DSN with its password replaced.
func (d DSN) WithPassword(password string) DSN {
	return d.with("password", password)
}

// WithDatabase returns the DSN with the database in which its sessions start replaced.
func (d DSN) WithDatabase(database string) DSN { return d.with("database", database) }

// WithProgram returns the DSN with the program name of its sessions replaced.
func (d DSN) WithProgram(name string) DSN { return d.with("app name", name) }

// Anchored returns the DSN with the files that it names as absolute paths.
func (d DSN) Anchored() (DSN, error) {
	for _, key := range fileKeys {
		if d.params[key] != "" {
			path, err := filepath.Abs(d.params[key])
			if err != nil {
				return d, err
			}
			d = d.with(key, path)
		}
	}
	return d, nil
}

// HasPassword reports whether the DSN holds a password.
func (d DSN) HasPassword() bool { return d.params["password"] != "" }

// User is the login name, empty for integrated logins.
func (d DSN) User() string { return d.params["user id"] }

// Database is where a session starts, or empty for the login's default.
func (d DSN) Database() string { return d.params["database"] }

func (d DSN) with(key, value string) DSN {
	params := map[string]string{}
	maps.Copy(params, d.params)
	params[key] = value
	return DSN{params, d.token}
}

// Address is the host with its port or instance, for messages.
func (d DSN) Address() string {
	if port := d.params["port"]; port != "" {
		return net.JoinHostPort(d.params["server"], port)
	}
	return d.params["server"]
}

// Encrypted reports whether all traffic is encrypted.
func (d DSN) Encrypted() bool {
	config, _ := d.config()
	return config.Encryption == msdsn.EncryptionRequired || config.Encryption == msdsn.EncryptionStrict
}

// Verified reports whether the server's certificate is verified or pinned.
func (d DSN) Verified() bool {
	config, _ := d.config()
	return config.TLSConfig != nil && (!config.TrustServerCertificate || d.params["servercertificate"] != "")
}

// String is the DSN as a URL without secrets, fit for a config file or a log.
func (d DSN) String() string {
	host, instance, _ := strings.Cut(d.params["server"], `\`)
	hostPort := strings.TrimSuffix(net.JoinHostPort(host, d.params["port"]), ":")
	u := url.URL{Scheme: "sqlserver", Host: hostPort, Path: instance}
	if d.User() != "" {
		u.User = url.User(d.User())
	}
	query := url.Values{}
	for key, value := range d.params {
		if !slices.Contains(secretKeys, key) && key != "server" && key != "port" && key != "user id" {
			query.Set(key, value)
		}
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// GoString keeps the secrets out of %#v too.
func (d DSN) GoString() string { return d.String() }

// Reveal is the whole DSN, secrets included, in a form that ParseDSN reads back.
func (d DSN) Reveal() string {
	text := odbcPrefix
	for _, key := range slices.Sorted(maps.Keys(d.params)) {
		text += key + "=" + quote("{", d.params[key], "}") + ";"
	}
	return text
}
