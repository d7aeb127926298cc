package main

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/maintd/maintd/internal/inspect"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/simtest"
)

// notRun has the beginnings of the command lines that are only parsed, and why.
var notRun = map[string]string{
	"demo":                      "it takes several seconds",
	"selftest":                  "it takes a slower simulator, and has tests of its own",
	"service":                   "it changes the machine",
	"run --task toy":            "its task is for the reader to write",
	"report 42":                 "there is no such run",
	"restore-script Sales --to": "no backup reaches that time",
}

// walkThroughs start from an empty directory and no server. Other pages get docsConfig, and a first backup.
var walkThroughs = []string{"README.md", "docs/getting-started.md"}

const docsConfig = `
servers: {prod: {dsn: '$DSN'}}
jobs:
  stats: {task: update-stats}
  full: {task: backup}
`

func docsEstate() estate.Estate {
	e := simtest.Shop(2000)
	e.Databases[0].Name = "Sales"
	e.Databases = append(e.Databases, estate.Database{Name: "Warehouse"})
	e.Server.AgentJobs = []estate.AgentJob{{Name: "Checks", Steps: []estate.AgentStep{{Command: "EXEC dbo.DatabaseIntegrityCheck @Databases = 'USER_DATABASES'"}}}}
	return e
}

var (
	commandLine = regexp.MustCompile(`^(?:go run \./cmd/|docker exec maintd |kubectl exec \S+ -- |sudo (?:-u \w+ )?)?maintd (.*)`)
	shellWord   = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

// shellLines lists the page's lines that run maintd or set a variable, without prompts and comments.
func (p page) shellLines() (lines []string) {
	for _, block := range p.blocks("", "sh", "console") {
		for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", " ")) {
			line, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "$ "), " #")
			if commandLine.MatchString(line) || strings.HasPrefix(line, "export ") {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
	}
	return lines
}

func TestDocsCommandsRun(t *testing.T) {
	for _, p := range pages(t) {
		lines, fromScratch := p.shellLines(), slices.Contains(walkThroughs, p.name)
		if fromScratch && len(lines) < 8 {
			t.Errorf("%s has only these commands: %q", p.name, lines)
		} else if len(lines) == 0 {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			r := &reader{desk: newDesk(t, docsEstate(), fast)}
			if !fromScratch {
				r.write(workspace.DefaultConfig, docsConfig)
				r.start("run", "full").expect(0)
			}
			for _, line := range lines {
				r.enter(line)
			}
		})
	}
}

// reader types a page's commands, of which each must succeed.
type reader struct {
	*desk
	// promised is where the page's simulator is said to listen, and actual where it does.
	promised, actual string
}

func (r *reader) enter(line string) {
	if variable, ok := strings.CutPrefix(line, "export "); ok {
		r.env = append(r.env, variable)
		return
	}
	command, _, _ := strings.Cut(commandLine.FindStringSubmatch(line)[1], " | ")
	command, output, _ := strings.Cut(command, " > ")
	args := shellWord.FindAllString(command, -1)
	for i := range args {
		args[i] = strings.Trim(args[i], `"'`)
	}
	cmd, rest, err := findCommand(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err != nil {
		r.Fatalf("%s: %v", line, err)
	}
	for beginning, why := range notRun {
		if strings.HasPrefix(command, beginning) {
			r.Logf("not run, as %s: %s", why, line)
			return
		}
	}

	// A flag that is given again wins. So nothing but a simulator, or a file on the desk, is ever used.
	if dsn := cmd.Flag("dsn").Value.String(); r.promised != "" && strings.Contains(dsn, "@"+r.promised+"?") {
		args = append(args, "--dsn", strings.Replace(dsn, r.promised, r.actual, 1))
	} else if dsn != "" {
		args = append(args, "--dsn", "$DSN")
	}
	if cmd.Flag("config").Changed || cmd.Flag("state").Changed {
		args = append(args, "--config", workspace.DefaultConfig, "--state", "")
	}
	switch cmd.Name() {
	case "simulator":
		r.promised, r.actual = cmd.Flag("listen").Value.String(), r.simulate(append(args, "--listen", "127.0.0.1:0", "--speed", "100000"))
	case "daemon":
		r.Cleanup(r.start(args...).crash)
		r.until("the daemon is up", func() bool { return ask[inspect.Status](r.desk, 0, "status").Daemon })
	default:
		if p := r.start(args...).expect(0); output != "" {
			r.write(output, p.out.String())
		}
	}
}

// simulate starts `maintd simulator`, and returns its address.
func (r *reader) simulate(args []string) string {
	self, _ := os.Executable() // Start reports it
	p := &process{Cmd: exec.Command(self, args...)}
	p.Dir, p.Env, p.Stderr = r.dir, append(os.Environ(), r.env...), &p.err
	out, err := p.StdoutPipe()
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(p.crash)
	dsn, _ := bufio.NewReader(out).ReadString('\n')
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(dsn)
	if address == "" {
		p.crash()
		r.Fatalf("the simulator printed %q, and %s", dsn, p.err.String())
	}
	return address
}
