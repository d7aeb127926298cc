package ola

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/maintd/maintd/config"
)

// page is a config being written.
type page struct{ lines []string }

func (p *page) add(format string, args ...any) {
	p.lines = append(p.lines, fmt.Sprintf(format, args...))
}

// comment wraps text, which stays a comment whatever it holds.
func (p *page) comment(indent, text string) {
	const width = 100
	line := indent + "#"
	for i, word := range strings.Split(printable(text), " ") {
		if i > 0 && len(line)+len(word) >= width {
			p.lines, line = append(p.lines, line), indent+"#  "
		}
		line += " " + word
	}
	p.lines = append(p.lines, line)
}

func (p *page) findings(indent string, findings []Finding) {
	for _, f := range findings {
		p.comment(indent, f.String())
	}
}

func (p *page) String() string { return strings.Join(p.lines, "\n") + "\n" }

func (im *importer) render() string {
	var p page
	p.comment("", "Written by `maintd import ola`. Read the notes, settle each problem, and try `maintd plan JOB`.")
	p.comment("", "Lines marked as Ola's defaults keep today's behaviour; most can go once you trust the jobs.")
	p.findings("", slices.Concat(im.agentFindings, im.findings))
	p.add("")
	if im.Timezone != "" {
		p.add("timezone: %s", scalar(im.Timezone))
	}
	im.renderServer(&p)
	p.add("jobs:")
	for i, j := range im.jobs {
		if i > 0 {
			p.add("")
		}
		p.comment("  ", j.origin)
		p.findings("  ", j.findings)
		j.render(&p)
	}
	if len(im.disable) > 0 {
		p.add("")
		p.comment("", "Once `maintd daemon` runs, these statements disable the Agent jobs that it replaces. None was run.")
		for _, statement := range im.disable {
			p.add("# %s", statement)
		}
	}
	return p.String()
}

func (im *importer) renderServer(p *page) {
	p.add("servers:")
	if im.Server != nil {
		p.add("  %s:", scalar(cmp.Or(slug(im.Server.Name), "main")))
		p.add("    dsn: %s", scalar(im.Server.DSN.String()))
	} else {
		p.add("  main:")
		p.add("    dsn: 'sqlserver://maintd@{host}'  # put your login here")
		if hostForm.MatchString(im.host) {
			p.add("    host: %s", scalar(im.host))
		} else {
			p.add("    host: db1.example.com  # and your server here")
		}
	}
	if im.Server == nil || im.Server.DSN.User() != "" && im.Server.DSN.HasPassword() {
		p.add("    password_env: %s", config.PasswordVariable)
	}
}

// render writes the job, and returns the setting on each of its lines.
func (j *job) render(p *page) map[int]setting {
	p.add("  %s:", scalar(j.name))
	p.add("    task: %s", j.task)
	onLine := map[int]setting{}
	for depth, heading := range []string{"", "    options:", "      statistics_options:"} {
		for _, s := range j.settings {
			if s.depth != depth {
				continue
			}
			if heading != "" {
				p.lines, heading = append(p.lines, heading), ""
			}
			line := fmt.Sprintf("%s%s: %s", strings.Repeat("  ", 2+depth), s.name, s.yaml)
			if s.remark != "" {
				line += "  # " + s.remark
			}
			p.lines = append(p.lines, line)
			onLine[len(p.lines)] = s
		}
	}
	return onLine
}

// refusal is a line of config.Parse's error.
var refusal = regexp.MustCompile(`(?m)^:(\d+): (?:jobs\.\S*: )?(.*)$`)

// check has the config's own loader judge a job, and takes out each setting that it refuses.
func (im *importer) check(j *job) {
	for removed := true; removed; {
		p := page{[]string{"servers: {s: {dsn: 'sqlserver://s'}}", "jobs:"}}
		alone := job{name: "j", task: j.task, settings: slices.Clone(j.settings)}
		alone.settings = slices.DeleteFunc(alone.settings, func(s setting) bool { return s.key == jobKey("after") })
		onLine := alone.render(&p)
		_, err := config.Parse(config.Source{Text: []byte(p.String())}, im.Tasks)
		if err == nil {
			return
		}
		removed = false
		for _, match := range refusal.FindAllStringSubmatch(err.Error(), -1) {
			line, _ := strconv.Atoi(match[1])
			if s, ok := onLine[line]; ok {
				j.block("%s is not carried over as %s: %s", s.from, s.name, match[2])
				j.settings, removed = slices.DeleteFunc(j.settings, func(other setting) bool { return other == s }), true
			}
		}
		if !removed {
			j.block("its options do not go together, and are left out: %s", refusal.ReplaceAllString(err.Error(), "$2"))
			j.settings = slices.DeleteFunc(j.settings, func(s setting) bool { return s.depth > 0 })
		}
	}
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z][\w/+-]*$`)
	notText     = regexp.MustCompile(`^(?i:null|true|false)$`)
)

// scalar writes text as YAML. Single quotes keep backslashes as they are.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !notText.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func sequence(entries []string) string {
	scalars := make([]string, len(entries))
	for i, entry := range entries {
		scalars[i] = scalar(entry)
	}
	if len(scalars) == 1 {
		return scalars[0]
	}
	return "[" + strings.Join(scalars, ", ") + "]"
}

// printable replaces what YAML or a terminal would not take as text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
