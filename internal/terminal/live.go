package terminal

import (
	"fmt"
	"io"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/cupwriter"

	"github.com/maintd/maintd/value"
)

// liveLines are redrawn in place, below whatever is written to them.
type liveLines struct {
	screen io.Writer
	buffer *cupwriter.Writer
	lines  []string
	drawn  time.Time
}

func newLiveLines(screen io.Writer) *liveLines {
	return &liveLines{screen: screen, buffer: cupwriter.New(screen, true)}
}

// size is the room for the lines: one that wraps or scrolls away cannot be erased.
func (l *liveLines) size() (width, height int) {
	width, height, _ = l.buffer.GetTermSize()
	if !l.buffer.IsTerminal() || width < 2 || height < 2 {
		width = 80
		height = 24
	}
	return width - 1, height - 1
}

// Write puts whole lines that stay above the live ones.
func (l *liveLines) Write(text []byte) (int, error) {
	l.buffer.Write(text)
	return len(text), l.draw()
}

// set replaces the lines. They are drawn ten times a second at most, and erased at once.
func (l *liveLines) set(lines []string) {
	l.lines = lines
	if len(lines) == 0 || time.Since(l.drawn) > 100*time.Millisecond {
		_ = l.draw() // the run goes on without its display
	}
}

func (l *liveLines) draw() error {
	width, height := l.size()
	shown := l.lines[:min(len(l.lines), height)]
	for _, line := range shown {
		fmt.Fprintln(l.buffer, runewidth.Truncate(value.Plain(line), width, "…"))
	}
	l.drawn = time.Now()
	fmt.Fprint(l.screen, "\r") // an echoed ^C has moved the cursor
	return l.buffer.Flush(len(shown))
}
