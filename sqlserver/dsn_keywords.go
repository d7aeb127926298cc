package sqlserver

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/maintd/maintd/value"
)

// honoured are the keywords that take effect, by the driver's name, with their other names.
var honoured = map[string][]string{
	"server": {"data source", "server name"}, "address": {"addr", "network address"},
	"port": {"port number"}, "instance name": nil, "database": {"initial catalog", "database name"},
	"app name": {"application name", "app"}, "workstation id": {"wsid"},
	"applicationintent": nil, "multisubnetfailover": nil, "dial timeout": nil, "packet size": nil,
	"failoverpartner": nil, "failoverport": nil, "failoverpartnerspn": nil,

	"encrypt": {"use encryption for data"}, "trustservercertificate": nil, "tlsmin": nil,
	"certificate": nil, "servercertificate": nil, "hostnameincertificate": nil,

	"user id": {"uid", "user", "user name", "msi client id"}, "password": {"pwd"},
	"integrated security": {"trusted_connection"}, "authenticator": nil, "serverspn": nil, "epa enabled": nil,
	"krb5-configfile": nil, "krb5-credcachefile": nil, "krb5-dnslookupkdc": nil,
	"krb5-keytabfile": nil, "krb5-realm": nil, "krb5-udppreferencelimit": nil,
	"fedauth": {"authentication"}, "applicationclientid": nil, "clientassertion": nil,
	"clientcertpath": nil, "resource id": nil, "tokenfilepath": nil,
}

// ignored are about what maintd settles itself, or does not use.
var ignored = []string{
	// Timeouts and retries.
	"connection timeout", "connect timeout", "timeout", "login timeout", "command timeout", "general timeout",
	"query timeout", "socket timeout", "connect retry count", "connect retry interval", "disableretry", "retryexec",
	"keepalive", "keepalive interval", "ip address preference", "transparent network ip resolution",
	// Pools and transactions.
	"pooling", "max pool size", "min pool size", "pool blocking period", "connection lifetime", "connection idle timeout",
	"load balance timeout", "connection reset", "enlist", "transaction binding", "ole db services",
	// How a program is handed results, and sends parameters.
	"multiple active result sets", "mars connection", "mars conn", "asynchronous processing", "async",
	"type system version", "datatypecompatibility", "auto translate", "regional", "longasmax", "getdataextensions",
	"usefmtonly", "use procedure for prepare", "useprocforprepare", "tag with column collation when possible",
	"sendstringparametersasunicode", "selectmethod", "responsebuffering", "tds version", "client charset",
	"column encryption setting", "column encryption", "attestation protocol", "enclave attestation url",
	// The SET options, and the client's own records.
	"ansinpw", "quotedid", "persist security info", "persist sensitive", "description",
	"querylog_on", "querylogfile", "querylogtime", "statslog_on", "statslogfile",
}

// limit is a keyword that maintd cannot honour, but for the values that change nothing.
type limit struct {
	keywords []string
	// harmless is a pattern for a whole value, in any case.
	harmless, advice string
}

const off = "false|no|0"

var limits = []limit{
	{[]string{"Driver"}, ".*(sql ?server|sql native client|mssql|msodbcsql|freetds|tdsodbc).*", otherProduct},
	{[]string{"Provider"}, `(sqloledb|sqlncli|msoledbsql|msdasql|.*\.sqlclient).*`, otherProduct},
	{[]string{"Network Library", "Network", "Net", "Protocol"}, "dbmssocn|tcp", onlyTCP},
	{[]string{"DSN", "FileDSN"}, "", "maintd does not read ODBC data sources; write the server and the settings of that one in its place"},
	{[]string{"AttachDbFilename", "Initial File Name", "Extended Properties"}, "", "attach the database first, and remove the setting"},
	{[]string{"User Instance", "Context Connection"}, off, "maintd connects only to an instance that runs as a service"},
	{[]string{"Access Token"}, "", "give the token as the password, with fedauth=" + entraAccessToken},
	{[]string{"Replication"}, off, "maintd does not log in as a replication agent; remove the setting"},
	{[]string{"Language", "Current Language"}, "us_english|english",
		"it decides how a script's dates are read; make it the login's default language, and remove the setting"},
}

const (
	otherProduct = "it names none for SQL Server; if the server is one, remove the setting"
	onlyTCP      = "maintd connects only by TCP; enable TCP/IP on the server, and name it by its host and its port or instance"
)

// keyword is what a spelling stands for. One that is neither honoured nor limited is ignored.
type keyword struct {
	name     string
	honoured bool
	limit    *limit
}

// keywords are by their folded spelling.
var keywords = func() map[string]keyword {
	all := map[string]keyword{}
	for name, others := range honoured {
		for _, spelling := range append(others, name) {
			all[fold(spelling)] = keyword{name: name, honoured: true}
		}
	}
	for _, name := range ignored {
		all[fold(name)] = keyword{name: name}
	}
	for _, l := range limits {
		for _, name := range l.keywords {
			all[fold(name)] = keyword{name: name, limit: &l}
		}
	}
	return all
}()

// fold drops what the tools spell differently: case, spaces, underscores and hyphens.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
}

var holdsPassword = regexp.MustCompile(`(?i)(password|pwd)\s*=`)

// readSettings returns the honoured settings by the driver's names. An empty one counts as left out.
func readSettings(settings []setting) (map[string]string, error) {
	params := map[string]string{}
	afterSecret := false
	for _, s := range settings {
		k, known := keywords[fold(s.keyword)]
		secret := slices.Contains(secretKeys, k.name)
		earlier, repeated := params[k.name]
		switch {
		case !known:
			return nil, unknownKeyword(s, afterSecret)
		case s.value == "":
		case !secret && holdsPassword.MatchString(s.value):
			return nil, fmt.Errorf("the DSN's %q runs on into the password; put a ; between its settings, or & in a URL", k.name)
		case k.limit != nil && !regexp.MustCompile("^(?i:"+k.limit.harmless+")$").MatchString(s.value):
			return nil, fmt.Errorf("the DSN's %q cannot be honoured: %s", k.name, k.limit.advice)
		case repeated && earlier != s.value && (!s.replaces || k.name == "encrypt"):
			return nil, fmt.Errorf("the DSN gives %q twice; remove one", k.name)
		case k.honoured:
			params[k.name] = s.value
		}
		if !s.stray {
			afterSecret = secret && !s.quoted
		}
	}
	return params, nil
}

var (
	plainWords = regexp.MustCompile(`^[A-Za-z][\w .-]{0,47}$`)
	// lacksEquals matches a secret's keyword that runs on into its value.
	lacksEquals = regexp.MustCompile(`(?i)(password|pwd|secret).`)
)

// unknownKeyword names a keyword unless it may be a piece of a password.
func unknownKeyword(s setting, afterSecret bool) error {
	advice := "docs/connections.md lists the known ones"
	if near := nearestKeyword(fold(s.keyword)); near != "" {
		advice = fmt.Sprintf("did you mean %q?", near)
	} else if afterSecret {
		advice = "it is not shown, since it may be the rest of the password. Put one that holds ; or & in password_env or password_file"
	} else if s.stray {
		advice = "write it like " + dsnExample + " or Server=host,1433;User ID=user"
	}
	if afterSecret || s.stray || !plainWords.MatchString(s.keyword) || lacksEquals.MatchString(s.keyword) {
		return errors.New("the DSN has an unknown setting; " + advice)
	}
	return fmt.Errorf("the DSN has the unknown setting %q; %s", s.keyword, advice)
}

func nearestKeyword(spelling string) string {
	maxEdits := min(2, len(spelling)/3) // any short word is near some short keyword
	return keywords[value.Nearest(spelling, slices.Sorted(maps.Keys(keywords)), maxEdits, fold)].name
}
