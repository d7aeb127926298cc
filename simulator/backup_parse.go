package simulator

import (
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() { statements["BACKUP"] = parseBackup }

type backup struct {
	database string
	log      bool
	// mirrors holds the devices after TO, and then those of each MIRROR TO.
	mirrors [][]device
	with    map[string]bool

	name, description, credential string
	compression                   string // the algorithm, if one is named
	leveled                       bool
	cipher, encryptor             string
	byKey                         bool
	transferSize, blockSize       int64
}

type device struct {
	path string
	url  bool
}

func (d device) s3() bool { return d.url && strings.HasPrefix(strings.ToLower(d.path), "s3://") }

func parseDevices(c *tsql.Cursor) (devices []device) {
	c.List(func() {
		url := c.OneOf("DISK", "URL") == "URL"
		c.Expect("=")
		devices = append(devices, device{c.Take(tsql.String), url})
	})
	return devices
}

func takeText(c *tsql.Cursor) string {
	c.Expect("=")
	return c.Take(tsql.String)
}

func takeNumber(c *tsql.Cursor, option string, least, most int64) int64 {
	c.Expect("=")
	n := c.Int()
	if n < least || n > most {
		c.Fail(errBadValue(option))
	}
	return n
}

func errBadValue(option string) error {
	return tsql.Errorf(3217, 16, "Invalid value specified for %s parameter.", option)
}

func parseBackup(c *tsql.Cursor) statement {
	c.Expect("BACKUP")
	b := &backup{log: c.OneOf("DATABASE", "LOG") == "LOG", database: c.Name()}
	c.Expect("TO")
	b.mirrors = append(b.mirrors, parseDevices(c))
	for c.Accept("MIRROR", "TO") {
		b.mirrors = append(b.mirrors, parseDevices(c))
	}
	if c.Accept("WITH") {
		b.with = c.Options("BACKUP", func(name string) bool { return b.parseOption(c, name) })
	}
	return statement{kind: Backup, command: b.command(), run: func(r *request) error { return terminating(b.command(), b.run(r)) }}
}

func (b *backup) command() string {
	if b.log {
		return "BACKUP LOG"
	}
	return "BACKUP DATABASE"
}

func (b *backup) parseOption(c *tsql.Cursor, name string) bool {
	switch name {
	case "NAME":
		b.name = takeText(c)
	case "DESCRIPTION":
		b.description = takeText(c)
	case "CREDENTIAL":
		b.credential = takeText(c)
	case "EXPIREDATE", "BACKUP_OPTIONS", "MEDIANAME", "MEDIADESCRIPTION":
		takeText(c)
	case "RETAINDAYS":
		takeNumber(c, name, 0, 99999)
	case "BUFFERCOUNT":
		takeNumber(c, name, 1, 1<<31-1)
	case "MAXTRANSFERSIZE":
		b.transferSize = takeNumber(c, name, 64<<10, 20<<20)
	case "BLOCKSIZE":
		b.blockSize = takeNumber(c, name, 512, 65536)
	case "STATS":
		if c.At("=") {
			takeNumber(c, name, 1, 100)
		}
	case "COMPRESSION":
		if c.Accept("(") {
			c.Expect("ALGORITHM", "=")
			b.compression = c.OneOf("MS_XPRESS", "QAT_DEFLATE", "ZSTD")
			if b.leveled = c.Accept(",", "LEVEL", "="); b.leveled {
				c.OneOf("LOW", "MEDIUM", "HIGH")
			}
			c.Expect(")")
		}
	case "ENCRYPTION":
		c.Expect("(", "ALGORITHM", "=")
		b.cipher = c.OneOf("AES_128", "AES_192", "AES_256", "TRIPLE_DES_3KEY")
		c.Expect(",", "SERVER")
		if b.byKey = c.Accept("ASYMMETRIC", "KEY"); !b.byKey {
			c.Expect("CERTIFICATE")
		}
		c.Expect("=")
		b.encryptor = c.Name()
		c.Expect(")")
	default:
		return slices.Contains([]string{"DIFFERENTIAL", "COPY_ONLY", "INIT", "NOINIT", "SKIP", "NOSKIP", "FORMAT", "NOFORMAT", "CHECKSUM", "NO_CHECKSUM",
			"CONTINUE_AFTER_ERROR", "STOP_ON_ERROR", "NO_COMPRESSION", "NORECOVERY", "NO_TRUNCATE"}, name)
	}
	return true
}

var errUnsupportedOption = tsql.Errorf(3032, 16, "One or more of the options are not supported for this statement. Review the documentation for supported options.")

func checkConflicts(with map[string]bool, pairs ...[2]string) error {
	for _, pair := range pairs {
		if with[pair[0]] && with[pair[1]] {
			return tsql.Errorf(3031, 16, "Option '%s' conflicts with option(s) '%s'. Remove the conflicting option and reissue the statement.", pair[0], pair[1])
		}
	}
	return nil
}

// checkOptions refuses what the statement's kind, the version or the edition does not allow.
func (b *backup) checkOptions(s *Server) error {
	with := b.with
	switch {
	case b.log && with["DIFFERENTIAL"], !b.log && (with["NORECOVERY"] || with["NO_TRUNCATE"]),
		with["BACKUP_OPTIONS"] && !b.mirrors[0][0].s3(), with["CREDENTIAL"] && !b.mirrors[0][0].url:
		return errUnsupportedOption
	case b.compression != "" && s.year() < 2022, (b.compression == "ZSTD" || b.leveled) && s.year() < 2025:
		return tsql.Errorf(102, 15, "Incorrect syntax near '%s'.", b.compression)
	case s.spec.Edition == estate.Express && (with["COMPRESSION"] || with["ENCRYPTION"] || b.mirrors[0][0].s3()):
		return tsql.Errorf(1844, 16, "%s with compression, encryption or S3 is not supported on Express Edition (64-bit).", b.command())
	case s.spec.Edition == estate.AzureInstance && (b.log || with["DIFFERENTIAL"] || !with["COPY_ONLY"] || !b.mirrors[0][0].url):
		return tsql.Errorf(41904, 16, "BACKUP failed. SQL Database Managed Instance supports only COPY_ONLY full database backups to URL.")
	case s.spec.Edition == estate.AzureInstance && b.compression == "QAT_DEFLATE":
		return errUnsupportedOption
	case b.blockSize&(b.blockSize-1) != 0:
		return errBadValue("BLOCKSIZE")
	case length(b.name) > 128:
		return errBadValue("NAME")
	case length(b.description) > 255:
		return errBadValue("DESCRIPTION")
	case with["ENCRYPTION"] && !s.hasEncryptor(b.encryptor, b.byKey):
		return tsql.Errorf(15151, 16, "Cannot find the certificate or key '%s', because it does not exist or you do not have permission.", b.encryptor)
	}
	return checkConflicts(with, [2]string{"INIT", "NOINIT"}, [2]string{"SKIP", "NOSKIP"}, [2]string{"FORMAT", "NOFORMAT"},
		[2]string{"FORMAT", "NOINIT"}, [2]string{"FORMAT", "NOSKIP"}, [2]string{"CHECKSUM", "NO_CHECKSUM"}, [2]string{"COMPRESSION", "NO_COMPRESSION"},
		[2]string{"CONTINUE_AFTER_ERROR", "STOP_ON_ERROR"}, [2]string{"RETAINDAYS", "EXPIREDATE"})
}

// length counts as nvarchar does.
func length(text string) int { return len(utf16.Encode([]rune(text))) }

func (b *backup) checkDevices(s *Server) error {
	first := b.mirrors[0]
	switch {
	case len(b.mirrors) > 1 && s.spec.Edition != estate.Enterprise && s.spec.Edition != estate.AzureInstance:
		return tsql.Errorf(3218, 16, "Backup mirroring is not available in this edition of SQL Server.")
	case len(b.mirrors) > 4, slices.ContainsFunc(b.mirrors, func(m []device) bool { return len(m) != len(first) }):
		return tsql.Errorf(3010, 16, "Invalid backup mirror specification. All mirrors must have the same number of members.")
	case len(first)*len(b.mirrors) > 64, len(first) > 32 && s.spec.Edition == estate.AzureInstance:
		return tsql.Errorf(3205, 16, "Too many backup devices specified for backup or restore; only 64 are allowed.")
	}
	for _, d := range slices.Concat(b.mirrors...) {
		if d.url != first[0].url {
			return tsql.Errorf(3011, 16, "All backup devices must be of the same general class (for example, DISK and TAPE).")
		}
		if err := d.check(s, b.credential); err != nil {
			return err
		}
	}
	return b.checkTransfer(s)
}

// check refuses a name that no backup can have, and a URL that the server cannot sign for.
func (d device) check(s *Server, credential string) error {
	signed := slices.ContainsFunc(s.spec.Credentials, func(name string) bool { return strings.HasPrefix(d.path, name+"/") })
	switch {
	case d.path == "" || length(d.path) > 259:
		return tsql.Errorf(3057, 16, "Invalid device name. The length of the device name provided exceeds supported limit (maximum length is:259).")
	case d.url != urlRoot.MatchString(d.path), d.s3() && s.year() < 2022:
		return errOpenDevice(d.path, errBadName)
	case !d.url:
		return nil
	case credential != "" && signed && !d.s3():
		return tsql.Errorf(3225, 16, "Use of WITH CREDENTIAL syntax is not valid for credentials containing a Shared Access Signature.")
	case credential != "" && !slices.Contains(s.spec.Credentials, credential):
		return tsql.Errorf(3280, 16, "Credential with name %s does not exist or user does not have permission to access it.", credential)
	case credential == "" && !signed, !s.may("ALTER ANY CREDENTIAL"):
		return errOpenDevice(d.path, errAccessDenied)
	}
	return nil
}

func (b *backup) checkTransfer(s *Server) error {
	d, size := b.mirrors[0][0], b.transferSize
	switch {
	case d.url && (b.with["RETAINDAYS"] || b.with["EXPIREDATE"] || b.with["INIT"]):
		return errUnsupportedOption
	case b.credential != "" && !d.s3() && (size != 0 || b.blockSize != 0 || len(b.mirrors[0]) > 1):
		return tsql.Errorf(3294, 16, "A backup to a page blob takes one URL, and neither BLOCKSIZE nor MAXTRANSFERSIZE.")
	case size == 0:
	case size%(64<<10) != 0, size > 4<<20 && (!d.url || s.year() < 2022), d.s3() && (size < 5<<20 || size != 10<<20 && !b.with["COMPRESSION"]):
		return errBadValue("MAXTRANSFERSIZE")
	}
	return nil
}
