package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/workspace"
)

const repository = "../.."

// page is the README, or a page under docs.
type page struct{ name, text string }

func pages(t *testing.T) (all []page) {
	t.Helper()
	files, names := os.DirFS(repository), []string{"README.md"}
	err := fs.WalkDir(files, "docs", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".md") {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		all = append(all, readPage(t, name))
	}
	return all
}

func readPage(t *testing.T, name string) page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, name))
	if err != nil {
		t.Fatal(err)
	}
	return page{name, strings.ReplaceAll(string(text), "\r\n", "\n")}
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")

func (p page) blocks(languages ...string) (blocks []string) {
	for _, match := range fenced.FindAllStringSubmatch(p.text, -1) {
		if slices.Contains(languages, match[1]) {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

func (p page) prose() string { return fenced.ReplaceAllString(p.text, "") }

// An example that has no servers is given one, named prod. Nothing is connected to.
func TestDocsConfigsLoad(t *testing.T) {
	hasServers, loaded := regexp.MustCompile(`(?m)^(servers|groups):`), 0
	for _, p := range pages(t) {
		for _, text := range p.blocks("yaml") {
			if !hasServers.MatchString(text) {
				text += "servers: {prod: {dsn: 'sqlserver://db1.example.com'}}\n"
			}
			dir := t.TempDir()
			for _, script := range regexp.MustCompile(`file: ([\w.-]+\.sql)`).FindAllStringSubmatch(text, -1) {
				if err := os.WriteFile(filepath.Join(dir, script[1]), []byte("PRINT '{table}'"), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if c, err := config.Parse(config.Source{Path: filepath.Join(dir, workspace.DefaultConfig), Text: []byte(text)}, allTasks); err != nil {
				t.Errorf("%s: %v\n%s", p.name, err, text)
			} else if len(c.Warnings) > 0 {
				t.Errorf("%s: %q", p.name, c.Warnings)
			}
			loaded++
		}
	}
	if loaded < 10 {
		t.Errorf("found only %d examples", loaded)
	}
}

func TestDocsLinksResolve(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]*))?\)`)
	for _, p := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(p.prose(), -1) {
			target, anchor := p.name, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(p.name), match[1])
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.name, match[1])
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", p.name, anchor, target)
			}
		}
	}
}

// anchors names the headings as GitHub does.
func (p page) anchors() (anchors []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(p.prose(), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	all := pages(t)
	for _, p := range all[1:] {
		if !strings.HasPrefix(p.name, "docs/ola/") && !strings.Contains(all[0].text, "("+p.name+")") {
			t.Errorf("README.md does not link to %s", p.name)
		}
	}
}

// findCommand returns the command that the arguments name, and the rest of them.
func findCommand(args []string) (*cobra.Command, []string, error) {
	root := newApp(io.Discard, io.Discard).rootCommand()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	cmd.InitDefaultHelpFlag()
	return cmd, rest, err
}

// In running text a command has placeholders, so only its name and flags are checked.
func TestDocsMentionRealCommands(t *testing.T) {
	mention, flag := regexp.MustCompile("`maintd ([a-z][^`]*)`"), regexp.MustCompile(`--([a-z-]+)`)
	for _, p := range pages(t) {
		for _, match := range mention.FindAllStringSubmatch(p.prose(), -1) {
			cmd, _, err := findCommand(strings.Fields(match[1]))
			if err != nil {
				t.Errorf("%s: %s: %v", p.name, match[0], err)
			}
			for _, name := range flag.FindAllStringSubmatch(match[1], -1) {
				if cmd.Flag(name[1]) == nil {
					t.Errorf("%s: %s: `%s` has no flag %s", p.name, match[0], cmd.CommandPath(), name[0])
				}
			}
		}
	}
}
