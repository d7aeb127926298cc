package backup

import (
	"testing"

	"github.com/maintd/maintd/simulator/estate"
)

func TestFilesAreFoundOneByOneWhereOutputIsNotSet(t *testing.T) {
	inLab(t, shop(), func(l *lab) {
		l.server.AddFault(estate.Fault{Match: "@found OUTPUT", NoEffect: true})
		l.use("full", "")
		l.days(4, "full")
		l.server.RemoveFile(l.files("")[0])
		l.run("full")
		l.expectRecords(l.kept(), 4)
		l.run("full", "keep_chains: 2")
		l.expectFiles("", 2)
	})
}
