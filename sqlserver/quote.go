// Package sqlserver is maintd's only way to SQL Server: connections, quoting,
// error classes, and ending sessions that would not stop.
package sqlserver

import "strings"

// Name quotes each part as an identifier and joins them with dots.
func Name(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = quote("[", part, "]")
	}
	return strings.Join(quoted, ".")
}

// Literal quotes text as a Unicode string.
func Literal(text string) string {
	return quote("N'", keepContinuations.Replace(text), "'")
}

// In a string the server drops a backslash together with the line break after
// it, so each such pair is given another to lose.
var keepContinuations = strings.NewReplacer("\\\n", "\\\\\n\n", "\\\r\n", "\\\\\r\n\r\n")

func quote(open, text, end string) string {
	return open + strings.ReplaceAll(text, end, end+end) + end
}
