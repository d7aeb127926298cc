// Package web draws a run's report, and serves the daemon's read-only dashboard
// from the same templates. A page is whole in itself: it loads nothing.
package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/value"
)

var (
	//go:embed assets/*.html
	pageFiles embed.FS
	//go:embed assets/style.css
	styleSheet string
	//go:embed assets/refresh.js
	refreshScript string
)

// policy allows a page its own style sheet and script, and nothing else.
var policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'",
	digest(styleSheet), digest(refreshScript))

func digest(asset string) string {
	sum := sha256.Sum256([]byte(plainLines(asset)))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// frame is what surrounds every page.
type frame struct {
	Title string
	// Served is set for the dashboard's pages, which link to each other. Live ones refresh.
	Served, Live bool
}

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"policy":        func() string { return policy },
	"styleSheet":    func() template.CSS { return template.CSS(styleSheet) },
	"refreshScript": func() template.JS { return template.JS(refreshScript) },
	"now":           time.Now,
	"head":          head[history.Event],
	"add":           func(a, b int) int { return a + b },
	"share":         share[int],
	"number":        number,
	"count":         terminal.Count,
	"rough":         value.Rough,
	"seconds":       terminal.Seconds,
	"clock":         clock,
	"edge":          edge,
	"date":          func(t time.Time) string { return t.Local().Format("Mon 2 Jan 15:04") },
	"stamp":         func(t time.Time) string { return t.Local().Format("Mon 2 Jan 2006, 15:04:05 MST") },
	"distance":      distance,
	"tone":          tone,
	"headline":      terminal.Headline,
	"pause":         terminal.Pause,
	"notes":         terminal.Notes,
	"readerState":   terminal.ReaderState,
}).ParseFS(pageFiles, "assets/*.html"))

func render(w io.Writer, name string, data any) error {
	var page strings.Builder
	if err := pages.ExecuteTemplate(&page, name, data); err != nil {
		return err
	}
	_, err := io.WriteString(w, plainLines(page.String()))
	return err
}

// plainLines spells out the control characters that HTML escaping lets through.
// It is applied to whole pages, so that no field can be forgotten.
func plainLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = value.Plain(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

func head[T any](n int, list []T) []T { return list[:min(n, len(list))] }

func number(n int) string { return humanize.Comma(int64(n)) }

func clock(t time.Time) string { return t.Local().Format(time.TimeOnly) }

// edge prints a window's edge, which is nearly always on the minute.
func edge(t time.Time) string { return strings.TrimSuffix(clock(t), ":00") }

// distance says roughly how far a time is from now.
func distance(t time.Time) string {
	d := time.Since(t).Abs()
	if d < time.Minute {
		return value.Duration(d.Round(time.Second)).String()
	}
	return value.Rough(d.Round(time.Minute))
}

// tone is the class that colours an outcome.
func tone(outcome history.RunOutcome) string {
	switch outcome {
	case "":
		return "idle"
	case history.Running:
		return "live"
	case history.Succeeded:
		return "good"
	case history.RunFailed:
		return "bad"
	}
	return "warn"
}
