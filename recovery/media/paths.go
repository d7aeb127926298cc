// Package media knows where the files of backups are: their paths and URLs, how
// a statement names them, and the server's file system.
package media

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	absolutePath = regexp.MustCompile(`^([A-Za-z]:[\\/]|\\\\[^\\/]+\\[^\\/]|/)`)
	reservedName = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
	tagged       = regexp.MustCompile(`_m[0-9a-f]{12}\.[\w-]+$`)
)

// Medium is a kind of storage. One backup cannot mix them.
type Medium int

// The media.
const (
	Disk Medium = iota
	Azure
	S3
)

// Of tells the medium from a path.
func Of(path string) Medium {
	scheme, _, isURL := strings.Cut(path, "://")
	switch {
	case !isURL:
		return Disk
	case strings.EqualFold(scheme, "s3"):
		return S3
	}
	return Azure
}

// NewTag returns what makes a file's name unique, whatever the template and the clock.
func NewTag() string {
	random := make([]byte, 6)
	rand.Read(random)
	return fmt.Sprintf("m%x", random)
}

// HasTag reports a file that maintd named.
func HasTag(path string) bool { return tagged.MatchString(path) }

// Escape writes what a file name cannot hold as ~ and two hex digits. It
// escapes ~ too, so that no two names come out alike.
func Escape(name string, on Medium) string {
	var b strings.Builder
	for i, r := range name {
		atEdge := i == 0 || i == len(name)-1
		unsafe := strings.ContainsRune(`\/:*?"<>|~[]`, r) || unicode.IsControl(r) ||
			atEdge && (r == ' ' || r == '.') || i == 0 && reservedName.MatchString(name) ||
			on != Disk && (r > unicode.MaxASCII || strings.ContainsRune(" #%&+;=^`{}", r))
		if !unsafe {
			b.WriteRune(r)
			continue
		}
		for _, octet := range []byte(string(r)) {
			fmt.Fprintf(&b, "~%02X", octet)
		}
	}
	return b.String()
}

// Separator follows the form of the path, since the server's system need not be maintd's.
func Separator(path string) string {
	if strings.HasPrefix(path, "/") || Of(path) != Disk {
		return "/"
	}
	return `\`
}

// Join adds a name to a directory on the server.
func Join(directory, name string) string {
	return TrimSeparator(directory) + Separator(directory) + name
}

// IsAbsolute reports whether a path on the server starts at a drive, a share or the root.
func IsAbsolute(path string) bool { return absolutePath.MatchString(path) }

// TrimSeparator drops the separators at the end.
func TrimSeparator(path string) string { return strings.TrimRight(path, `\/`) }

// Parent is the directory that holds path, or empty at the top.
func Parent(path string) string {
	return path[:max(strings.LastIndexAny(path, `\/`), 0)]
}
