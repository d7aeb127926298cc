package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/maintd/maintd/notify"
)

// inbox is a webhook and a monitor. It notes each call like "/path failure", and refuses the path /wrong.
type inbox struct {
	url   string
	mu    sync.Mutex
	calls []string
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event := notify.Event{Kind: "beat"}
		_ = json.NewDecoder(r.Body).Decode(&event) // a heartbeat has no body
		in.mu.Lock()
		defer in.mu.Unlock()
		in.calls = append(in.calls, r.URL.Path+" "+string(event.Kind))
		if r.URL.Path == "/wrong" {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

func (in *inbox) got() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.calls)
}

// expectCalls waits for as many calls as it wants, and compares them.
func (d *desk) expectCalls(in *inbox, want ...string) {
	d.Helper()
	d.until("there are the calls "+strings.Join(want, ", "), func() bool { return len(in.got()) >= len(want) })
	if got := in.got(); !slices.Equal(got, want) {
		d.Errorf("calls %q, want %q", got, want)
	}
}

// withEnv is the same desk in another shell.
func (d *desk) withEnv(variables ...string) *desk {
	other := *d
	other.env = slices.Concat(d.env, variables)
	return &other
}
