package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/value"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secretPath = "/services/s3cr3t?sig=s3cr3t"

var failure = Event{Kind: Failure, Job: "stats", Server: "prod", Run: 7, Summary: "1 step failed"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// owner is a process that owns a state directory and sends notifications.
type owner struct {
	*Notifier
	t    *testing.T
	logs bytes.Buffer // to be read after stop
	stop func()
}

const ownConfig = "/own.yaml"

func own(t *testing.T, dir string, targets map[string]Target) *owner {
	t.Helper()
	return ownWith(t, dir, Configs{Own: validated(t, ownConfig, targets)})
}

func ownWith(t *testing.T, dir string, configs Configs) *owner {
	t.Helper()
	store, err := state.Open(dir)
	must(t, err)
	b, err := broker.Open(store)
	must(t, err)
	o := &owner{t: t, stop: sync.OnceFunc(func() { b.Close(); store.Close() })}
	t.Cleanup(o.stop)
	o.Notifier, err = Start(b, &configs, zerolog.New(zerolog.SyncWriter(&o.logs)))
	must(t, err)
	return o
}

func validated(t *testing.T, config string, targets map[string]Target) Receivers {
	t.Helper()
	for _, target := range targets {
		must(t, target.Validate("."))
	}
	return Receivers{Config: config, Targets: targets}
}

func (o *owner) queue(event Event) { o.queueFor(Receivers{}, event) }

func (o *owner) queueFor(to Receivers, event Event) {
	o.t.Helper()
	must(o.t, o.broker.Write(func(tx *broker.Tx) error { return o.Queue(tx, to, event) }))
}

func (o *owner) left() []broker.Status {
	o.t.Helper()
	left, err := o.broker.Conversations(broker.Filter{Queue: QueueName})
	must(o.t, err)
	return left
}

func hook(url, format string) Target {
	return Target{Webhook: &Webhook{Endpoint: Endpoint{URL: url}, Format: format}}
}

// receiver is an HTTP server on loopback that answers with one status.
type receiver struct {
	url    string
	mu     sync.Mutex
	status int
	bodies []string
}

func receive(t *testing.T, status int) *receiver {
	r := &receiver{status: status}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if request.RequestURI != secretPath {
			t.Errorf("request for %s", request.RequestURI)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bodies = append(r.bodies, string(body))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(r.status)
		_, _ = io.WriteString(w, "about "+request.RequestURI)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + secretPath
	return r
}

func (r *receiver) answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *receiver) got() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.bodies)
}

func TestTargetsGetTheEventsTheyAskFor(t *testing.T) {
	all, poison, stats := receive(t, 200), receive(t, 204), receive(t, 202)
	o := own(t, t.TempDir(), map[string]Target{
		"all":    hook(all.url, ""),
		"poison": {Webhook: hook(poison.url, "").Webhook, Events: value.List{"Poison"}},
		"stats":  {Webhook: hook(stats.url, "").Webhook, Jobs: value.List{"stats"}},
	})
	o.queue(failure)
	o.queue(Event{Kind: Poison, Job: "logs"})
	o.queue(Event{Kind: BackupOverdue, Server: "prod"})
	o.Drain(t.Context())
	if got := []int{len(all.got()), len(poison.got()), len(stats.got()), len(o.left())}; !slices.Equal(got, []int{3, 1, 2, 0}) {
		t.Errorf("all, poison, stats and left: %v", got)
	}
}

func TestAnUndoneTransactionSendsNothing(t *testing.T) {
	r := receive(t, 200)
	o := own(t, t.TempDir(), map[string]Target{"ops": hook(r.url, "")})
	_ = o.broker.Write(func(tx *broker.Tx) error {
		if err := o.Queue(tx, Receivers{}, failure); err != nil {
			t.Error(err)
		}
		return io.EOF
	})
	if o.Drain(t.Context()); len(r.got())+len(o.left()) > 0 {
		t.Errorf("sent %v, left %v", r.got(), o.left())
	}
}

func TestAMuteReceiverHoldsUpNobodyAndARestartLosesNothing(t *testing.T) {
	asked, answered := make(chan struct{}, 1), make(chan struct{}, 3*maxReaders)
	mute := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(mute.Close)
	live := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { answered <- struct{}{} }))
	t.Cleanup(live.Close)
	dir := t.TempDir()
	first := own(t, dir, map[string]Target{"ops": hook(mute.URL+secretPath, ""), "dba": hook(live.URL, "")})
	for range maxReaders + 1 {
		first.queue(failure)
		<-answered
	}
	<-asked
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	first.Drain(ended)
	first.stop()
	if !strings.Contains(first.logs.String(), "not delivered yet") {
		t.Errorf("leaving was not logged: %s", &first.logs)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	var stored []byte
	for _, file := range files {
		text, _ := os.ReadFile(file)
		stored = append(stored, text...)
	}
	if !bytes.Contains(stored, []byte(failure.Summary)) || bytes.Contains(stored, []byte("s3cr3t")) {
		t.Error("the state must hold the event, and not the URL")
	}

	mended := receive(t, 200)
	own(t, dir, map[string]Target{"ops": hook(mended.url, ""), "dba": hook(live.URL, "")}).Drain(t.Context())
	if got := len(mended.got()); got != maxReaders+1 {
		t.Errorf("the next owner delivered %d", got)
	}
}

// The server is outside the bubble, so that only the notifier's clock is fake.
func TestAReceiverThatIsAwayIsTriedForADay(t *testing.T) {
	r := receive(t, http.StatusServiceUnavailable)
	synctest.Test(t, func(t *testing.T) {
		o := own(t, t.TempDir(), map[string]Target{"ops": hook(r.url, "")})
		defer o.stop()
		o.queue(failure)
		time.Sleep(3 * time.Hour)
		if left := o.left(); len(left) != 1 || !strings.Contains(left[0].LastError, "503") || len(r.got()) > 40 {
			t.Fatalf("after %d attempts: %+v", len(r.got()), left)
		}
		r.answer(http.StatusOK)
		time.Sleep(longestPause + time.Second)
		if got := r.got(); len(o.left()) != 0 || got[0] != got[len(got)-1] {
			t.Fatalf("left %+v after sending %s, then %s", o.left(), got[0], got[len(got)-1])
		}

		r.answer(http.StatusTooManyRequests)
		o.queue(failure)
		time.Sleep(eventLifetime + time.Second)
		left := o.left()
		o.stop()
		if logs := o.logs.String(); len(left) != 0 || strings.Contains(logs, "s3cr3t") ||
			!strings.Contains(logs, `"summary":"1 step failed","message":"notification given up`) {
			t.Errorf("left %+v; logs:\n%s", left, logs)
		}
	})
}

func TestARefusalIsQuarantinedUntilRetried(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusFound} {
		wrong, right := receive(t, status), receive(t, 200)
		o := own(t, t.TempDir(), map[string]Target{"ops": hook(wrong.url, "")})
		for range 2 {
			o.queue(failure)
			o.Drain(t.Context())
		}
		left := o.left()
		if len(wrong.got()) != 2 || len(left) != 1 || left[0].State != broker.Quarantined ||
			!strings.Contains(left[0].LastError, http.StatusText(status)) || strings.Contains(left[0].LastError, "s3cr3t") {
			t.Fatalf("after %d requests: %+v", len(wrong.got()), left)
		}
		o.SetOwn(validated(t, ownConfig, map[string]Target{"ops": hook(right.url, "")}))
		must(t, o.Retry(left[0].ID, Receivers{}))
		if o.Drain(t.Context()); len(right.got()) != 1 || len(o.left()) != 0 {
			t.Errorf("after the retry: sent %v, left %+v", right.got(), o.left())
		}
	}
}

func TestAURLIsReadWhenItIsNeeded(t *testing.T) {
	r := receive(t, 200)
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "url")
		o := own(t, t.TempDir(), map[string]Target{"ops": {Webhook: &Webhook{Endpoint: Endpoint{URLFile: file}}}})
		defer o.stop()
		o.queue(failure)
		o.Drain(t.Context())
		must(t, os.WriteFile(file, []byte("\ufeff"+r.url+"\r\n"), 0o600))
		time.Sleep(time.Minute)
		o.stop()
		var got Event
		if len(r.got()) != 1 || json.Unmarshal([]byte(r.got()[0]), &got) != nil || got.Run != 7 || got.Time.IsZero() {
			t.Errorf("sent %v", r.got())
		}
		if !strings.Contains(o.logs.String(), "cannot be sent to this target") {
			t.Errorf("no warning at the start: %s", &o.logs)
		}
	})
}

func TestHeartbeats(t *testing.T) {
	daemon, job := receive(t, http.StatusBadGateway), receive(t, 200)
	synctest.Test(t, func(t *testing.T) {
		h := Heartbeat{Endpoint: Endpoint{URL: daemon.url}}
		must(t, h.Validate("."))
		ctx, cancel := context.WithTimeout(t.Context(), 11*time.Minute)
		defer cancel()
		var logs bytes.Buffer
		h.Run(ctx, Receivers{}, zerolog.New(&logs))
		if len(daemon.got()) != 3 || strings.Count(logs.String(), "502") != 3 {
			t.Errorf("%d calls in 11 minutes; logs: %s", len(daemon.got()), &logs)
		}

		o := own(t, t.TempDir(), nil)
		defer o.stop()
		beat := func(tx *broker.Tx) error { return o.Beat(tx, Receivers{}, "stats", Endpoint{URL: job.url}) }
		must(t, o.broker.Write(beat))
		if o.Drain(t.Context()); len(job.got()) != 1 {
			t.Errorf("%d calls after a success", len(job.got()))
		}
		job.answer(http.StatusBadGateway)
		must(t, o.broker.Write(beat))
		if time.Sleep(beatLifetime + time.Second); len(job.got()) < 3 || len(o.left()) != 0 {
			t.Errorf("after %d calls, a stale heartbeat: %+v", len(job.got()), o.left())
		}
	})
}
