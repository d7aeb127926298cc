package media

import (
	"strings"

	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/value"
)

// Access is what it takes, beside the URL, to reach a backup.
type Access struct {
	Credential string `json:"credential,omitempty"`
	S3Region   string `json:"s3_region,omitempty"`
}

// Destination is a URL under which a job writes.
type Destination struct {
	URL    string
	Access Access
}

// Clauses are those that a BACKUP or RESTORE statement needs.
func (a Access) Clauses(verb string) (with Clauses) {
	with.Add(a.Credential != "", "CREDENTIAL = "+sqlserver.Literal(a.Credential))
	with.Add(a.S3Region != "", verb+"_OPTIONS = "+sqlserver.Literal(`{"s3":{"region":"`+a.S3Region+`"}}`))
	return with
}

// Devices lists files as they follow TO or FROM.
func Devices(paths []string) string {
	list := make([]string, len(paths))
	for i, path := range paths {
		kind := "URL = "
		if Of(path) == Disk {
			kind = "DISK = "
		}
		list[i] = kind + sqlserver.Literal(path)
	}
	return strings.Join(list, ", ")
}

// Clauses are the options after WITH.
type Clauses []string

// Add adds a clause if it is wanted.
func (c *Clauses) Add(wanted bool, clause string) {
	if wanted {
		*c = append(*c, clause)
	}
}

func (c Clauses) String() string {
	if len(c) == 0 {
		return ""
	}
	return " WITH " + strings.Join(c, ", ")
}

// VerifySQL reads one copy of a backup to its end.
func VerifySQL(stripes []string, checksum bool, a Access) string {
	with := a.Clauses("RESTORE")
	with.Add(checksum, "CHECKSUM")
	return "RESTORE VERIFYONLY FROM " + Devices(stripes) + with.String()
}

// Comment keeps any text within one line of a script.
func Comment(text string) string { return "-- " + value.Plain(text) }
