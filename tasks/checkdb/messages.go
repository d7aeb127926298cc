package checkdb

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// The texts of messages 5231 and 5232, which arrive without their numbers.
const (
	deadlocked     = "A deadlock occurred while trying to lock this object"
	withoutCatalog = "will not check SQL Server catalog"
)

var (
	// What DBCC says of a sound database, most of it once for every table.
	routine = regexp.MustCompile(`^\s*(?:` + strings.Join([]string{
		`DBCC results for `,
		`There are \d+ rows in `,
		`DBCC execution completed`,
		`Service Broker Msg \d+, State \d+: [\w ]+ analyzed: `,
		// CHECKALLOC's listing names pages, and must not be taken for damage.
		`\*+$`,
		`Table .* Object ID -?\d+\.$`,
		`Index ID \d+, partition ID .*(?:Dpages \d+|dedicated extents)\.$`,
		`Object ID -?\d+, index ID .*, mixed extent pages \d+\.$`,
		`Processed \d+ entries in system catalog`,
		`(?i:(?:File \d+\.? )?\(?(?:the )?(?:total )?number of (?:mixed )?extents )`,
	}, "|") + `)`)
	// DBCC's last line counts what it found, whatever the errors' numbers.
	verdict = regexp.MustCompile(
		`^CHECK[A-Z]+ found (?:[1-9]\d* allocation errors and \d+|0 allocation errors and [1-9]\d*) consistency errors`)
	// Errors that precede a cancel or a broken connection arrive without their
	// numbers. Most name a page, as (file:page).
	damageText = regexp.MustCompile(`\(\d+:\d+\)|^(?:Table error|Database error|Check Catalog Msg|Object ID -?\d+, index ID)`)
	// DBCC reports these as mere information, though it left something unchecked.
	gaveUp = regexp.MustCompile(deadlocked + `|^The check statement was aborted|^DBCC cross-rowset check failed|could not output results`)
	// These mean damage when DBCC raises them, beside those of class Corrupt.
	damageNumbers = []int32{211, 605, 2511, 2533, 2534, 2537, 2575, 2576, 2579, 5242, 5243, 5250, 7984, 7985, 7986, 7987, 7988, 7995}
)

// damage returns the line that best shows that a check found corruption, or nothing.
func damage(messages []string, err error) string {
	for _, message := range slices.Backward(messages) {
		if verdict.MatchString(message) {
			return message
		}
	}
	var numbered []string
	if refusal, ok := errors.AsType[*sqlserver.Error](err); ok {
		for _, m := range refusal.All {
			one := &sqlserver.Error{All: []sqlserver.Message{m}}
			// The snapshot goes by the database's name when it is marked suspect.
			ofSnapshot := blamesSnapshot(m.Text) || m.Number == errSuspect && snapshotFailed(messages, err)
			if !ofSnapshot && (sqlserver.Classify(one) == sqlserver.Corrupt || slices.Contains(damageNumbers, m.Number)) {
				return one.Error()
			}
			numbered = append(numbered, m.Text)
		}
	}
	for _, message := range messages {
		if err != nil && damageText.MatchString(message) && !blamesSnapshot(message) && !slices.Contains(numbered, message) {
			return message
		}
	}
	return ""
}

// leftUnchecked returns what a check that raised no error says that it left out.
func leftUnchecked(messages []string, c check, database string) error {
	// tablock asks for a check without the catalog, and tempdb's can never be checked.
	needsCatalog := !c.Depth.TabLock && database != "tempdb"
	for _, message := range messages {
		switch {
		case gaveUp.MatchString(message):
			return errors.New(message)
		case needsCatalog && strings.Contains(message, withoutCatalog):
			return fmt.Errorf("%s Set tablock: true to accept a check without them", message)
		case message == sqlserver.MessagesCut:
			return errors.New("DBCC said more than maintd keeps, and may have said that it passed over a table")
		}
	}
	return nil
}

// output keeps the first messages for history, and the last, which hold DBCC's verdict.
func output(messages []string) string {
	const first, last = 900, 100
	if cut := len(messages) - first - last; cut > 0 {
		note := fmt.Sprintf("(%d messages are left out here)", cut)
		messages = slices.Concat(messages[:first], []string{note}, messages[first+cut:])
	}
	return strings.Join(messages, "\n")
}
