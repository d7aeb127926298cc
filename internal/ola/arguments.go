package ola

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/maintd/maintd/value"
)

// procedure is one of Ola's.
type procedure struct {
	name string
	// positions are the first parameters, whose order has stayed the same between releases.
	positions []string
	// retired maps the former names of parameters, in lower case, to today's.
	retired map[string]string
	// convert asks for every parameter, whatever the call: what it does not ask for is unknown.
	convert func(*conversion)
}

const procedureNames = "indexoptimize|databasebackup|databaseintegritycheck"

var procedures = map[string]procedure{
	"indexoptimize":          indexOptimize,
	"databasebackup":         databaseBackup,
	"databaseintegritycheck": databaseIntegrityCheck,
}

func (c call) isOlas() bool { return procedures[c.procedure].name != "" }

// conversion turns one call into one job. Its readers report a value that they
// cannot use, and return what stands for NULL.
type conversion struct {
	*job
	server    *Server
	arguments map[string]argument // by today's name in lower case
	asked     []string
	delimiter string
}

func convert(c call, server *Server) *conversion {
	p := procedures[c.procedure]
	v := &conversion{job: &job{}, server: server, arguments: map[string]argument{}, delimiter: ","}
	names := v.bind(p, c.arguments)
	if delimiter := v.text("@StringDelimiter"); delimiter != "" {
		v.delimiter = delimiter
	}
	v.databases()
	p.convert(v)
	v.yes("@LogToTable") // history is always kept
	v.parallel = v.yes("@DatabasesInParallel")
	if v.no("@Execute") {
		v.rest("@Execute = 'N' only prints the commands, so the job is disabled; `maintd plan` prints maintd's")
	}
	for _, name := range names {
		if len(v.findings) <= maxFindings && !slices.ContainsFunc(v.asked, func(known string) bool { return strings.EqualFold(known, name) }) {
			v.block("%s is not a parameter of %s%s", name, p.name, v.suggest(name))
		}
	}
	return v
}

// bind files the arguments, and returns their names in order.
func (v *conversion) bind(p procedure, arguments []argument) (names []string) {
	for i, a := range arguments {
		if a.name == "" && (i >= len(p.positions) || i > 0 && arguments[i-1].name != "") {
			v.block("argument %d, on line %d, has no name; write it as @Parameter = value", i+1, a.value[0].line)
			continue
		}
		name := a.name
		if name == "" {
			name = p.positions[i]
		} else if renamed, ok := p.retired[strings.ToLower(name)]; ok {
			name = renamed
		}
		if _, twice := v.arguments[strings.ToLower(name)]; twice {
			v.block("%s is given twice", name)
			continue
		}
		names, v.arguments[strings.ToLower(name)] = append(names, name), a
	}
	return names
}

func (v *conversion) suggest(name string) string {
	best := value.Nearest(name, v.asked, 3, strings.ToLower)
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// substitution is a variable within a string, of sqlcmd, the Agent or a shell.
var substitution = regexp.MustCompile(`\$\([\w()-]*\)|^\$\w+`)

// value returns a parameter's text, which is empty for NULL. It is not given if the default applies.
func (v *conversion) value(parameter string) (text string, given bool) {
	v.asked = append(v.asked, parameter)
	a, given := v.arguments[strings.ToLower(parameter)]
	if !given {
		return "", false
	}
	switch {
	case len(a.value) > 0 && a.value[0].kind == variable:
		v.block("%s is held in the variable %s; write its value in its place", parameter, a.value[0].text)
	case len(a.value) != 1 || a.value[0].kind == symbol:
		v.block("%s cannot be read; it takes one 'string' in straight quotes, a whole number from 0, or NULL", parameter)
	case a.value[0].is("DEFAULT"):
	case a.value[0].is("NULL"):
		return "", true
	case substitution.MatchString(a.value[0].text):
		v.block("%s holds a variable of sqlcmd, the Agent or the shell; write its value in its place", parameter)
	case !utf8.ValidString(a.value[0].text):
		v.block("%s is not UTF-8 text; save the file as UTF-8, or as Unicode in Management Studio", parameter)
	default:
		return a.value[0].text, true
	}
	return "", false
}

func (v *conversion) text(parameter string) string {
	text, _ := v.value(parameter)
	return text
}

// choice returns one of some words, in lower case.
func (v *conversion) choice(parameter string, choices ...string) string {
	text := strings.ToUpper(strings.TrimSpace(v.text(parameter)))
	if text != "" && !slices.Contains(choices, text) {
		v.block("%s is none of %s", parameter, strings.Join(choices, ", "))
		return ""
	}
	return strings.ToLower(text)
}

func (v *conversion) yes(parameter string) bool { return v.choice(parameter, "Y", "N") == "y" }
func (v *conversion) no(parameter string) bool  { return v.choice(parameter, "Y", "N") == "n" }

func (v *conversion) number(parameter string, least int64) (n int64, given bool) {
	text := strings.TrimSpace(v.text(parameter))
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < least {
		v.block("%s is not a whole number from %d", parameter, least)
		return 0, false
	}
	return n, true
}

// list reads a delimited list, which may run over several lines.
func (v *conversion) list(parameter string) (entries []string) {
	for entry := range strings.SplitSeq(v.text(parameter), v.delimiter) {
		if entry = strings.TrimFunc(strings.ReplaceAll(entry, "\n", ""), unicode.IsSpace); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// translated reads a list of Ola's words as maintd's. words holds pairs of them.
func (v *conversion) translated(parameter string, words ...[2]string) (entries []string) {
	for _, entry := range v.list(parameter) {
		at := slices.IndexFunc(words, func(pair [2]string) bool { return strings.EqualFold(pair[0], entry) })
		if at < 0 {
			var known []string
			for _, pair := range words {
				known = append(known, pair[0])
			}
			v.block("%s has an entry that is none of %s", parameter, strings.Join(known, ", "))
			continue
		}
		entries = append(entries, words[at][1])
	}
	return entries
}

// departs reports whether a parameter has a value other than NULL and its usual one.
func (v *conversion) departs(parameter, usual string) bool {
	text := strings.TrimSpace(v.text(parameter))
	return text != "" && !strings.EqualFold(text, usual)
}

// lacks reports a parameter that has no option, if it asks for anything.
func (v *conversion) lacks(parameter, usual, instead string) {
	if v.departs(parameter, usual) {
		v.lose("%s is not carried over: %s", parameter, instead)
	}
}

// needs is lacks for a parameter without which the job would do other work.
func (v *conversion) needs(parameter, usual, why string) {
	if v.departs(parameter, usual) {
		v.block("%s is not carried over: %s", parameter, why)
	}
}
