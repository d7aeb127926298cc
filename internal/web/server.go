package web

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

// Options say what to serve, and to whom.
type Options struct {
	Address string
	// Token may be empty on a loopback address only.
	Token    string
	Store    *state.Store
	Overview *overview.Reader
	Metrics  http.Handler
	Tasks    []tasks.Definition
	Log      zerolog.Logger
}

// Server serves the dashboard, /metrics and /healthz.
type Server struct {
	options  Options
	history  history.Log
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
	// searching has room for one page that may read much history, so that
	// onlookers cannot take more than a core from the work.
	searching chan struct{}
}

// Listen starts serving.
func Listen(options Options) (*Server, error) {
	s := &Server{options: options, history: history.New(options.Store), searching: make(chan struct{}, 1)}
	address, err := net.ResolveTCPAddr("tcp", options.Address)
	if err != nil {
		return nil, err
	}
	guard, err := newGuard(address.IP, options.Token)
	if err != nil {
		return nil, err
	}
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, err
	}
	s.server = &http.Server{
		Handler: guard.protect(s.routes()), ErrorLog: stdlog.New(options.Log, "", 0),
		ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	s.serving.Go(func() {
		if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			options.Log.Error().Err(err).Msg("the dashboard has stopped")
		}
	})
	return s, nil
}

// URL is the dashboard's.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() }

// Close gives the requests in progress a moment to end.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		s.server.Close()
	}
	s.serving.Wait()
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/{$}", s.page(s.showDashboard))
	mux.Handle("/runs", s.inTurn(s.page(s.showRuns)))
	mux.Handle("/runs/{run}", s.inTurn(s.page(s.showReport)))
	mux.Handle("/metrics", s.options.Metrics)
	mux.HandleFunc("/healthz", s.health)
	return mux
}

func (s *Server) page(show func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if err := show(w, r); errors.Is(err, history.ErrNoRun) {
			http.Error(w, err.Error(), http.StatusNotFound)
		} else if err != nil && r.Context().Err() == nil {
			s.options.Log.Error().Err(err).Str("page", r.Pattern).Msg("a dashboard page failed")
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func (s *Server) inTurn(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.searching <- struct{}{}:
			defer func() { <-s.searching }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// health is about the daemon, not its jobs: restarting it would not mend a failed backup.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	if s.options.Store.Err() != nil {
		http.Error(w, "the state cannot be written; see the daemon's log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) showReport(w http.ResponseWriter, r *http.Request) error {
	id, err := strconv.ParseInt(r.PathValue("run"), 10, 64)
	if err != nil || id < 1 {
		return fmt.Errorf("%w %q", history.ErrNoRun, r.PathValue("run"))
	}
	run, err := s.history.Run(id)
	if err != nil {
		return err
	}
	var readers []dispatcher.Reader
	for _, live := range s.options.Overview.Running(dispatcher.Selector{Run: id}) {
		run, readers = live.Run, live.Readers
	}
	page, err := readReport(s.history, run, readers)
	if err != nil {
		return err
	}
	page.Served, page.Live = true, run.Outcome == history.Running
	return render(w, "report", page)
}

// runsPage is one page of past runs.
type runsPage struct {
	frame
	Filter   history.Filter
	Outcomes []history.RunOutcome
	Runs     []history.Run
	// Older is the next page's Filter.Before, or 0.
	Older int64
}

func (s *Server) showRuns(w http.ResponseWriter, r *http.Request) (err error) {
	const perPage = 100
	page := runsPage{
		frame:    frame{Title: "Runs", Served: true},
		Filter:   history.Filter{Job: r.FormValue("job"), Server: r.FormValue("server"), Outcome: r.FormValue("outcome"), Limit: perPage + 1},
		Outcomes: []history.RunOutcome{history.Running, history.Succeeded, history.RunFailed, history.Incomplete, history.RunAborted, history.Interrupted},
	}
	page.Filter.Before, _ = strconv.ParseInt(r.FormValue("before"), 10, 64) // the first page has none
	if page.Runs, err = s.history.Runs(page.Filter); err != nil {
		return err
	}
	if len(page.Runs) > perPage {
		page.Runs, page.Older = page.Runs[:perPage], page.Runs[perPage-1].ID
	}
	return render(w, "runs", page)
}
