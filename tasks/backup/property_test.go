package backup

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/maintd/maintd/recovery/restore"
	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/value"
)

var seeds = flag.Int("seeds", 2, "how many seeded histories TestRetentionNeverCostsARestorePoint plays")

// point is a state of Shop that a restore may ask for.
type point struct {
	// at is by the server's clock, and truly by the one that is never wrong.
	at, truly time.Time
	commits   int
	// proof lists the files from which the simulator last restored it; nil if it never has.
	proof []string
}

// saga plays a random history on a lab. One of the two clocks goes wrong in it.
type saga struct {
	*lab
	random *rand.Rand
	keep   time.Duration
	points []*point
	others []string
	// skew is how far the wrong clock is off, and latest the furthest that the server's has come.
	skew         time.Duration
	skewsServer  bool
	latest       time.Time
	story        []string
	seen         map[string]bool
	pointsProved int
}

func TestRetentionNeverCostsARestorePoint(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inLab(t, shop(), func(l *lab) {
				s := &saga{lab: l, random: rand.New(rand.NewPCG(seed, 6)), skewsServer: seed%2 == 0, seen: map[string]bool{}}
				defer func() {
					if l.t.Failed() {
						l.t.Log(strings.Join(s.story, "\n"))
					}
				}()
				s.configure()
				for end := time.Now().Add(62 * day); time.Now().Before(end); {
					s.live()
					s.act()
					s.check()
				}
				s.finish()
			})
		})
	}
}

func (s *saga) configure() {
	days := func() int { return 1 + s.random.IntN(9) }
	full, log := days(), days()
	s.keep = time.Duration(max(full, log)) * day
	s.use("full", fmt.Sprintf("keep: %dd, keep_chains: %d, verify: %t, files: %d", full, s.random.IntN(3), s.random.IntN(2) == 0, 1+s.random.IntN(2)))
	s.use("diff", "type: diff, keep: 1d")
	s.use("log", fmt.Sprintf("type: log, keep: %dd", log))
	s.use("copy", "copy_only: true, keep_chains: 1")
	s.use("logcopy", "type: log, copy_only: true, keep: 1d")
}

// live lets some hours pass, with a transaction in them.
func (s *saga) live() {
	time.Sleep(time.Duration(1+s.random.IntN(600)) * time.Minute)
	s.server.Commit("Shop")
	time.Sleep(time.Minute)
	s.mark(s.server.Now())
	time.Sleep(time.Duration(1+s.random.IntN(600)) * time.Minute)
}

// mark notes the database's present state, unless the server's clock has shown that time before.
func (s *saga) mark(at time.Time) {
	if at.After(s.latest) {
		s.points = append(s.points, &point{at: at, truly: time.Now(), commits: s.server.Commits("Shop")})
	}
}

func (s *saga) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *saga) tell(format string, args ...any) {
	s.story = append(s.story, s.server.Now().Format(time.DateTime+" ")+fmt.Sprintf(format, args...))
}

func (s *saga) act() {
	s.Base.Now = time.Time{}
	if !s.skewsServer {
		s.Base.Now = time.Now().Add(s.skew)
	}
	name := s.pick("full", "full", "diff", "diff", "log", "log", "log", "log", "log", "log", "copy", "logcopy")
	switch roll := s.random.IntN(100); {
	case roll < 10 && name == "log":
		s.markInsideLogBackup()
	case roll < 66:
		s.runJob(name)
	case roll < 74:
		fault := []estate.Fault{{Error: 3202}, {DropConnection: true}, {Match: "VERIFYONLY", Error: 3189}}[s.random.IntN(3)]
		s.tell("fault %+v", fault)
		s.server.AddFault(fault)
		s.runJob(name)
		s.server.ClearFaults()
	case roll < 82:
		s.crash(name)
	case roll < 90:
		s.foreign()
	case roll < 94:
		model := s.pick("SIMPLE", "FULL", "FULL", "BULK_LOGGED")
		s.tell("recovery %s", model)
		s.must(s.exec("ALTER DATABASE Shop SET RECOVERY " + model))
	case roll < 96:
		s.restoreOver()
	default:
		s.stepClock()
	}
}

func (s *saga) runJob(name string) {
	r := s.Run(s.use(name), "Shop")
	s.tell("%s: %s %v", name, kinds(r), r.Err)
	// A data backup is a point of its own, also in simple recovery.
	if ran := kinds(r); r.Err == nil && (strings.HasPrefix(ran, "full") || strings.HasPrefix(ran, "diff")) {
		latest, err := s.Base.Backups.Latest(shopAnywhere)
		s.must(err)
		for _, written := range latest {
			if written.Type != "log" && strings.Contains(r.Attempts[0].Statements[0], written.Tag) {
				s.mark(written.Finished)
			}
		}
	}
}

// markInsideLogBackup makes a point that only the next log backup reaches.
func (s *saga) markInsideLogBackup() {
	err := s.duringLogBackup(s.use("log"), func() {
		s.server.Commit("Shop")
		time.Sleep(time.Second)
		s.mark(s.server.Now())
	})
	s.tell("a long log backup: %v", err)
}

// crash loses a backup halfway or at its end, or the result of the retention after it.
func (s *saga) crash(name string) {
	task, in := s.use(name), s.Input("Shop")
	plan, err := task.Plan(s.t.Context(), in)
	if s.must(err); len(plan.Work) == 0 {
		return
	}
	step, when := plan.Work[0].Steps[0], s.pick("halfway", "at the end", "in retention")
	s.tell("crash of %s %s", step.Kind, when)
	after := time.Hour
	switch when {
	case "halfway":
		after = 2 * time.Millisecond
	case "in retention":
		taken := s.Step(s.t.Context(), task, in, plan.Work[0], step)
		next := taken.Next
		for _, work := range taken.More {
			next = append(next, work.Steps...)
		}
		if len(next) == 0 {
			return
		}
		step = next[0]
	}
	s.crashIn(task, in, step, after)
}

func (s *saga) foreign() {
	path := fmt.Sprintf(`D:\Backup\%d.bak`, len(s.story))
	statement := fmt.Sprintf(s.pick("BACKUP DATABASE Shop TO DISK = N'%s'", "BACKUP DATABASE Shop TO DISK = N'%s' WITH DIFFERENTIAL",
		"BACKUP DATABASE Shop TO DISK = N'%s' WITH COPY_ONLY", "BACKUP LOG Shop TO DISK = N'%s'", "BACKUP LOG Shop TO DISK = N'NUL' -- %s"), path)
	err := s.exec(statement)
	if s.tell("%s: %v", statement, err); err == nil && !strings.Contains(statement, "NUL") {
		s.others = append(s.others, path)
	}
}

// restoreOver takes the database back to an earlier point, which starts a fork.
func (s *saga) restoreOver() {
	proved := slices.DeleteFunc(slices.Clone(s.points), func(p *point) bool { return p.proof == nil || !p.at.After(s.latest) })
	if len(proved) == 0 {
		return
	}
	p := proved[s.random.IntN(len(proved))]
	s.tell("restore to %v", p.at)
	script, err := s.fromServer(restore.Request{Database: "Shop", To: p.at})
	s.must(err)
	s.must(s.exec(script.SQL))
}

func (s *saga) stepClock() {
	by := -s.skew
	if by == 0 {
		by = time.Duration(s.random.IntN(40*24)-10*24) * time.Hour
	}
	s.tell("a clock steps by %v", by)
	if s.skew += by; s.skewsServer {
		if by < 0 {
			s.latest = value.Latest(s.latest, s.server.Now())
		}
		s.server.ShiftClock(by)
	}
}

// check restores each point that has become restorable, and again each whose files have changed.
func (s *saga) check() {
	present := map[string]bool{}
	for _, f := range s.server.Files() {
		if present[f.Path], s.seen[f.Path] = true, true; f.Overwrites > 0 || f.Backups > 1 {
			s.t.Fatalf("%+v was written twice", f)
		}
	}
	s.points = slices.DeleteFunc(s.points, func(p *point) bool { return time.Since(p.truly) > s.keep })
	for _, p := range s.points {
		lost := slices.IndexFunc(p.proof, func(path string) bool { return !present[path] })
		switch {
		case lost >= 0:
			if gone := p.proof[lost]; !s.prove(p) {
				s.t.Fatalf("%v could be restored until %s was deleted", p.at, gone)
			}
		case p.proof == nil && time.Since(p.truly) < day && p.at.After(s.latest):
			s.prove(p)
		}
	}
}

// prove has the simulator restore a point. Every script that maintd gives must work.
func (s *saga) prove(p *point) bool {
	p.proof = nil
	sources := []func(restore.Request) (restore.Script, error){s.fromServer, s.fromRecord}
	s.random.Shuffle(2, func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	for _, build := range sources {
		script, err := build(restore.Request{Database: "Shop", To: p.at, As: "Copy"})
		if err != nil || script.Backups[len(script.Backups)-1].Tail || strings.Contains(script.SQL, "was itself restored during the last log backup") {
			continue
		}
		if commits, err := s.restored(script); err != nil || commits != p.commits || script.Reaches.After(p.at) {
			s.t.Fatalf("%v has %d transactions, but %d were restored: %v\n%s", p.at, p.commits, commits, err, script.SQL)
		}
		for _, b := range script.Backups {
			p.proof = append(p.proof, b.Files...)
		}
		s.pointsProved++
		return true
	}
	return false
}

// finish checks that the test had something to judge, and that retention does its work.
func (s *saga) finish() {
	if s.skew != 0 {
		s.stepClock()
	}
	s.Base.Now = time.Time{}
	s.must(s.exec("ALTER DATABASE Shop SET RECOVERY FULL"))
	kept := len(s.files(""))
	for range 4 {
		time.Sleep(20 * day)
		for _, name := range []string{"full", "log", "copy"} {
			s.run(name)
		}
	}
	s.says(s.files(""), s.others...)
	left := slices.DeleteFunc(s.server.Files(), func(f simulator.File) bool {
		return slices.Contains(s.others, f.Path) || strings.Contains(f.Path, "_TAIL_")
	})
	if s.pointsProved < 20 || kept == len(s.seen) || len(left) > 8 {
		s.t.Errorf("%d points were proved; %d of %d files were kept, and in the end %+v", s.pointsProved, kept, len(s.seen), left)
	}
	s.expectRecords(s.attempts(), 0)
}
