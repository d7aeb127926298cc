package sqlserver

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// setting is a keyword of a DSN as it is written, and its value without quotes.
type setting struct {
	keyword, value string
	// quoted is set if the value's end is beyond doubt.
	quoted bool
	// stray is set for what may be a piece of a password wherever it stands.
	stray bool
	// replaces is set where the last of two settings counts. That is so only in .NET and OLE DB.
	replaces bool
}

const (
	urlPrefix  = "sqlserver://"
	odbcPrefix = "odbc:"
	jdbcPrefix = "jdbc:sqlserver://"
)

var (
	// placeholder is what the Azure portal, its command line and Visual Studio leave to be filled in.
	placeholder = regexp.MustCompile(
		`(?i)[=:/@]\s*(\{your[_ -][a-z_ -]+\}|<[a-z_ -]*(password|user|server|database)[a-z_ -]*>|\*{4,}(;|$))`)
	namesDriver = regexp.MustCompile(`(?i)(^|;)\s*driver\s*=`)
	// officePrefix is how Excel and Access say which kind of string follows.
	officePrefix = regexp.MustCompile(`(?i)^(ODBC|OLEDB);`)
	// inQuotes matches a value up to its semicolon. Within it, the closing character is doubled.
	inQuotes = regexp.MustCompile(`^("(?:[^"]|"")*"|'(?:[^']|'')*'|\{(?:[^}]|\}\})*\})[\s\pZ]*(?:;|$)`)
)

// splitDSN tells the form of a DSN, and returns its settings in order.
func splitDSN(text string) ([]setting, error) {
	scheme, _, hasScheme := strings.Cut(text, "://")
	switch {
	case strings.HasPrefix(text, odbcPrefix): // Reveal writes this form, where any password may be in braces
		return splitKeywords(strings.TrimPrefix(text, odbcPrefix), true)
	case placeholder.MatchString(text):
		return nil, errors.New("the DSN still has a placeholder, such as {your_password}; write the real value in its place. " +
			"For the password, remove that setting, and use password_env or password_file, or MAINTD_PASSWORD with --dsn")
	case strings.HasPrefix(text, urlPrefix):
		return splitURL(text)
	case strings.HasPrefix(text, jdbcPrefix):
		return splitKeywords("server="+strings.TrimPrefix(text, jdbcPrefix), true)
	case hasScheme && !strings.Contains(scheme, "="):
		return nil, errors.New("the DSN must start with sqlserver://, as in " + dsnExample + ", or be a list like Server=host;User ID=user")
	}
	return splitKeywords(officePrefix.ReplaceAllString(text, ""), namesDriver.MatchString(text))
}

// splitKeywords reads keyword=value pairs between semicolons. ODBC and JDBC quote
// with braces, and .NET and OLE DB with ' or ". Each kind is understood everywhere,
// but only the string's own must be closed: a password may start with any other.
func splitKeywords(text string, braces bool) (settings []setting, err error) {
	ownQuotes := `'"`
	if braces {
		ownQuotes = "{"
	}
	for text != "" {
		pair, rest, _ := strings.Cut(text, ";")
		keyword, value, isPair := strings.Cut(pair, "=")
		s := setting{keyword: strings.TrimSpace(keyword), value: strings.TrimSpace(value), stray: !isPair, replaces: !braces}
		if s.value != "" {
			from := strings.TrimSpace(text[len(keyword)+1:])
			if match := inQuotes.FindStringSubmatch(from); match != nil {
				s.value = unquote(match[1])
				s.quoted = true
				rest = from[len(match[0]):]
			} else if strings.IndexAny(s.value, ownQuotes) == 0 {
				return nil, errors.New(`the DSN cannot be read: a value that starts with ', " or { must end with its match, ` +
					"and that character is doubled within it")
			}
		}
		if s.keyword != "" || isPair {
			settings = append(settings, s)
		}
		text = rest
	}
	return settings, nil
}

func unquote(text string) string {
	end := text[len(text)-1:]
	return strings.ReplaceAll(text[1:len(text)-1], end+end, end)
}

// splitURL refuses what a password with special characters would turn into another address.
func splitURL(text string) ([]setting, error) {
	errEscape := errors.New(`the DSN is not a valid URL: check the port, and percent-encode any of @ / ? # % \ in the user or password; ` +
		"write it like " + dsnExample + " (a named instance is host/instance)")
	errSettings := errors.New("the DSN's settings cannot be read: start them with ?, separate them with & rather than ; and write % as %25")
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" || strings.Contains(u.Path, "@") {
		return nil, errEscape
	}
	laterAt := strings.Contains(u.RawQuery, "@")
	if laterAt && u.User == nil && !strings.Contains(strings.ToLower(u.RawQuery), "user") {
		return nil, errEscape
	}
	if strings.Contains(u.Host+u.Path+u.RawQuery, ";") {
		return nil, errSettings
	}
	password, _ := u.User.Password()
	settings := []setting{
		{keyword: "server", value: u.Hostname()},
		{keyword: "port", value: u.Port()},
		{keyword: "instance name", value: strings.Trim(u.Path, "/")},
		{keyword: "user id", value: u.User.Username()},
		{keyword: "password", value: password, quoted: true},
	}
	for pair := range strings.FieldsFuncSeq(u.RawQuery, func(r rune) bool { return r == '&' }) {
		keyword, value, isPair := strings.Cut(pair, "=")
		keyword, keywordErr := url.QueryUnescape(keyword)
		value, valueErr := url.QueryUnescape(value)
		if keywordErr != nil || valueErr != nil {
			return nil, errSettings
		}
		settings = append(settings, setting{keyword: keyword, value: value, stray: !isPair || laterAt})
	}
	return settings, nil
}
