package ola

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/backup"
	"github.com/maintd/maintd/tasks/checkdb"
	"github.com/maintd/maintd/tasks/reindex"
	"github.com/maintd/maintd/tasks/updatestats"
)

var (
	// saturday is the day of every import here.
	saturday = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	offline  = Options{Now: saturday, Timezone: "UTC",
		Tasks: []tasks.Definition{updatestats.Definition, reindex.Definition, backup.Definition, checkdb.Definition}}
)

// imported is a result with its config loaded.
type imported struct {
	*testing.T
	Result
	loaded *config.Config
}

func importText(t *testing.T, text string) imported {
	t.Helper()
	commands, err := ReadFile(text)
	if err != nil {
		t.Fatal(err)
	}
	return importWith(t, commands, offline)
}

func importAgent(t *testing.T, jobs ...agentJob) imported {
	t.Helper()
	return importWith(t, Commands{agentJobs: jobs}, offline)
}

func importWith(t *testing.T, commands Commands, options Options) imported {
	t.Helper()
	result, err := Import(commands, options)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := config.Parse(config.Source{Text: []byte(result.Config)}, options.Tasks)
	if err != nil {
		t.Fatalf("%v in\n%s", err, result.Config)
	}
	return imported{t, result, loaded}
}

// settings are the config's lines without comments and indents.
func (im imported) settings() (lines []string) {
	for line := range strings.Lines(im.Config) {
		if line, _, _ = strings.Cut(strings.TrimSpace(line), "  # "); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

// has checks for whole lines or, after a !, that no line starts so.
func (im imported) has(lines ...string) imported {
	im.Helper()
	text := "\n" + strings.Join(im.settings(), "\n") + "\n"
	for _, line := range lines {
		if start, absent := strings.CutPrefix(line, "!"); absent && strings.Contains(text, "\n"+start) || !absent && !strings.Contains(text, "\n"+line+"\n") {
			im.Errorf("want %q in\n%s", line, im.Config)
		}
	}
	return im
}

// finds checks that there is a finding with each text. There must be no other problem.
func (im imported) finds(level Level, texts ...string) imported {
	im.Helper()
	for _, text := range texts {
		found := false
		for _, f := range im.Findings {
			found = found || f.Level == level && strings.Contains(f.Text, text)
		}
		if !found {
			im.Errorf("no %s says %q:\n%s", level, text, im.Config)
		}
	}
	if level == Problem && im.Problems() != len(texts) {
		im.Errorf("%d problems, want %d:\n%s", im.Problems(), len(texts), im.Config)
	}
	return im
}

func (im imported) clean() imported {
	im.Helper()
	return im.finds(Problem)
}

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

const (
	checkAll   = "EXECUTE dbo.DatabaseIntegrityCheck @Databases = 'ALL_DATABASES'"
	indexUser  = "EXECUTE dbo.IndexOptimize @Databases = 'USER_DATABASES'"
	statsUser  = indexUser + ", @FragmentationMedium = NULL, @FragmentationHigh = NULL"
	backupUser = "EXECUTE dbo.DatabaseBackup @Databases = 'USER_DATABASES'"
	fullUser   = backupUser + ", @BackupType = 'FULL'"
)

// nightly is an Agent job that starts at 01:00, and whose steps follow each other on success.
func nightly(name string, commands ...string) agentJob {
	j := agentJob{name: name, enabled: 1, startStep: 1, schedules: []agentSchedule{inForce(agentSchedule{frequency: daily, interval: 1, startTime: 10000})}}
	for i, command := range commands {
		j.steps = append(j.steps, agentStep{id: i + 1, name: fmt.Sprint("s", i+1), command: command, onSuccess: action{kind: goToNext}, onFailure: action{kind: quitWithFailure}})
	}
	j.steps[len(commands)-1].onSuccess.kind = quitWithSuccess
	return j
}

func inForce(s agentSchedule) agentSchedule {
	s.name, s.enabled = "when", 1
	for field, usual := range map[*int]int{&s.startDate: 20200101, &s.endDate: noEndDate, &s.endTime: 235959} {
		if *field == 0 {
			*field = usual
		}
	}
	return s
}
