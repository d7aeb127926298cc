package simulator

import (
	"math/big"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/tsql"
)

func init() { statements["RESTORE"] = parseRestore }

type restore struct {
	verb, database string // DATABASE, LOG, VERIFYONLY, HEADERONLY or FILELISTONLY
	devices        []device
	with           map[string]bool
	position       int
	credential     string
	moves          [][2]string
	stopAt         time.Time
	stopBefore     *big.Int
}

func parseRestore(c *tsql.Cursor) statement {
	c.Expect("RESTORE")
	x := &restore{verb: c.OneOf("DATABASE", "LOG", "VERIFYONLY", "HEADERONLY", "FILELISTONLY"), position: 1, with: map[string]bool{}}
	st := statement{command: "RESTORE HEADERONLY"}
	switch x.verb {
	case "VERIFYONLY":
		st.kind, st.run = Verify, func(r *request) error { return terminating("VERIFY DATABASE", x.verify(r)) }
	case "HEADERONLY":
		st.run = func(r *request) error { return terminating("RESTORE HEADERONLY", x.sendHeaders(r)) }
	case "FILELISTONLY":
		st.run = func(r *request) error { return terminating("RESTORE FILELIST", x.sendFileList(r)) }
	default:
		x.database = c.Name()
		st = statement{command: "RESTORE " + x.verb, run: func(r *request) error { return terminating("RESTORE "+x.verb, x.run(r)) }}
	}
	if c.At("FROM") || x.database == "" {
		c.Expect("FROM")
		x.devices = parseDevices(c)
	}
	if c.Accept("WITH") { // MOVE may be repeated
		c.List(func() { x.parseOption(c) })
	}
	return st
}

func (x *restore) parseOption(c *tsql.Cursor) {
	name := strings.ToUpper(c.Take(tsql.Word))
	switch x.with[name] = true; name {
	case "FILE":
		x.position = int(takeNumber(c, name, 1, 1<<15))
	case "MOVE":
		logical := c.Take(tsql.String)
		c.Expect("TO")
		x.moves = append(x.moves, [2]string{logical, c.Take(tsql.String)})
	case "STOPAT":
		var err error
		if x.stopAt, err = parseTime(takeText(c)); err != nil || x.stopAt.Nanosecond()%1e6 != 0 {
			c.Fail(errBadValue(name))
		}
	case "STOPBEFOREMARK":
		digits, isLSN := strings.CutPrefix(takeText(c), "lsn:")
		x.stopBefore, _ = new(big.Int).SetString(digits, 10)
		if !isLSN || x.stopBefore == nil {
			c.Fail(tsql.Unsupported("a mark other than a decimal LSN"))
		}
	case "CREDENTIAL":
		x.credential = takeText(c)
	case "RESTORE_OPTIONS":
		takeText(c)
	case "BUFFERCOUNT", "MAXTRANSFERSIZE", "BLOCKSIZE":
		takeNumber(c, name, 1, 20<<20)
	case "STATS":
		if c.At("=") {
			takeNumber(c, name, 1, 100)
		}
	case "CHECKSUM", "NO_CHECKSUM", "RECOVERY", "NORECOVERY", "REPLACE", "CONTINUE_AFTER_ERROR":
	default:
		c.Fail(tsql.Errorf(155, 15, "'%s' is not a recognized RESTORE option.", name))
	}
}
