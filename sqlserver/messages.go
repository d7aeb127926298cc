package sqlserver

import (
	"context"
	"regexp"
	"sync"

	driver "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

// The driver reports messages, and errors that precede a cancel or a broken
// connection, only to its one global logger.
func init() { driver.SetContextLogger(messageRouter{}) }

type (
	sinkKey       struct{}
	filterKey     struct{}
	messageRouter struct{}
	messageSink   struct {
		mu    sync.Mutex
		lines []string
	}
)

// maxMessages bounds what a talkative script can make maintd remember.
const maxMessages = 100_000

// MessagesCut is the last message of a statement that sent more than are kept.
const MessagesCut = "(further messages were not kept)"

// WithoutMessages has the statements under ctx drop the messages that match as
// they arrive, so that these cannot crowd out the others.
func WithoutMessages(ctx context.Context, routine *regexp.Regexp) context.Context {
	return context.WithValue(ctx, filterKey{}, routine)
}

var progressMessage = regexp.MustCompile(`^\d+ percent processed\.$|^intercepted panic|^BeginRead failed`)

func (messageRouter) Log(ctx context.Context, _ msdsn.Log, text string) {
	sink, ok := ctx.Value(sinkKey{}).(*messageSink)
	if !ok || progressMessage.MatchString(text) {
		return
	}
	routine, filtered := ctx.Value(filterKey{}).(*regexp.Regexp)
	if filtered && routine.MatchString(text) {
		return
	}
	sink.mu.Lock()
	defer sink.mu.Unlock()
	switch {
	case len(sink.lines) < maxMessages:
		sink.lines = append(sink.lines, text)
	case len(sink.lines) == maxMessages:
		sink.lines = append(sink.lines, MessagesCut)
	}
}

func (m *messageSink) take() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lines[:len(m.lines):len(m.lines)]
}
