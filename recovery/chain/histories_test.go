package chain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// histories holds backup histories from real servers, from the tests of dbatools. It is no part of the repository.
const histories = "../../../shared/outside/backup-histories"

func readHistory(t *testing.T, name string) (sets []*Set) {
	t.Helper()
	if _, err := os.Stat(histories); err != nil {
		t.Skip("the backup histories are not here:", err)
	}
	text, err := os.ReadFile(filepath.Join(histories, name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		s := &Set{}
		if err := json.Unmarshal(line, s); err != nil {
			t.Fatal(err)
		}
		sets = append(sets, s)
	}
	return sets
}

func TestHistoriesOfRealServers(t *testing.T) {
	for _, c := range []struct {
		history string
		noDiffs bool
		to      string
		// counts are of full, differential and log backups, and lastStart is the last backup's.
		counts, lastStart, reaches string
	}{
		{"DiffRestore", false, "", "1/1/5", "2017-05-04 07:59:48", "2017-05-04 07:59:48"},
		{"DiffRestore", true, "", "1/0/8", "2017-05-04 07:59:48", "2017-05-04 07:59:48"},
		{"DiffIssues", false, "2017-07-18 09:00:00", "1/1/192", "2017-07-18 09:00:01", ""},
		{"DiffIssues", false, "2017-07-17 19:30:00", "1/1/30", "2017-07-17 19:30:00", ""},
		{"DiffIssues", false, "2017-07-17 19:30:10", "1/1/31", "2017-07-17 19:35:01", ""},
		{"broken_chain", false, "2017-07-16 17:51:30", "1/0/2", "2017-07-16 17:51:40", ""},
		{"broken_chain", false, "", "1/0/2", "2017-07-16 17:51:40", "2017-07-16 18:08:20"},
		{"EmptyTLogData", false, "", "1/0/1", "2017-04-27 19:15:00", "2017-04-28 12:15:01"},
		{"EmptyTLogData", false, "2017-04-27 18:10:00", "1/0/1", "2017-04-26 19:15:00", ""},
		{"EmptyTLogData", false, "2017-04-27 19:01:00", "1/0/2", "2017-04-27 19:15:00", ""},
		{"EmptyTLogData", false, "2017-04-28 11:10:00", "1/0/1", "2017-04-27 19:15:00", ""},
	} {
		sets := slices.DeleteFunc(readHistory(t, c.history), func(s *Set) bool { return c.noDiffs && s.Type == Diff })
		var r Request
		if c.to != "" {
			r.To, _ = time.Parse(time.DateTime, c.to)
			c.reaches = c.to
		}
		plan, err := Sequence(sets, r)
		if err != nil {
			t.Errorf("%+v: %v", c, err)
			continue
		}
		count := map[Type]int{}
		for i, s := range plan.Steps {
			count[s.Type]++
			if s.Type == Log && !s.continues(plan.Steps[i-1].Set) {
				t.Errorf("%+v: %s cannot follow %s", c, s, plan.Steps[i-1])
			}
		}
		counts := fmt.Sprintf("%d/%d/%d", count[Full], count[Diff], count[Log])
		lastStart := plan.Steps[len(plan.Steps)-1].Started.UTC().Format(time.DateTime)
		if counts != c.counts || lastStart != c.lastStart || plan.Reaches.UTC().Format(time.DateTime) != c.reaches {
			t.Errorf("%+v: got %s, ending with the backup begun at %s, to %s", c, counts, lastStart, plan.Reaches)
		}
	}
}
