package control

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/state/history"
)

func (o *Owner) routes() *http.ServeMux {
	mux := http.NewServeMux()
	leaseCall.stream(mux, o.lease)
	runCall.stream(mux, o.run)
	retryCall.stream(mux, o.retry)
	abortCall.stream(mux, o.abort)
	statusCall.serve(mux, func(nothing) (Status, error) { return o.Status() })
	queuesCall.serve(mux, func(nothing) ([]broker.QueueStatus, error) { return o.Broker.Queues() })
	conversationsCall.serve(mux, o.Broker.Conversations)
	conversationCall.serve(mux, func(id broker.ID) (conversation, error) {
		status, messages, err := o.Broker.Conversation(id)
		if errors.Is(err, broker.ErrNotFound) {
			return conversation{}, nil
		}
		return conversation{true, status, messages}, err
	})
	switchCall.serve(mux, func(s switchRequest) (nothing, error) {
		if s.Enable {
			return nothing{}, o.Broker.Enable(s.Queue)
		}
		return nothing{}, o.Broker.Disable(s.Queue, "by `maintd queue disable`")
	})
	cleanupCall.serve(mux, func(id broker.ID) (nothing, error) { return nothing{}, o.Dispatcher.CleanupConversation(id) })
	pauseCall.serve(mux, func(p dispatcher.Pause) (nothing, error) { return nothing{}, o.Dispatcher.Pause(p) })
	resumeCall.serve(mux, func(p dispatcher.Pause) (nothing, error) { return nothing{}, o.Dispatcher.Resume(p.Job, p.Server) })
	reloadCall.serve(mux, o.reload)
	standInCall.stream(mux, o.standIn)
	updateCall.serve(mux, o.update)
	return mux
}

func (o *Owner) reload(nothing) (Reloaded, error) {
	if o.options.Daemon != nil {
		reloaded, err := o.options.Daemon.Reload()
		return reloaded, Usage(err)
	}
	if d := o.delegations.get(); d != nil {
		return d.reload()
	}
	return Reloaded{}, ErrNoDaemon
}

// ErrNoDaemon answers what only a daemon can do.
var ErrNoDaemon = errors.New("no daemon is running in this state directory; check --state, or start `maintd daemon`")

// Status describes the owner's runs and the pauses in force.
func (o *Owner) Status() (status Status, err error) {
	status = Status{Owner: os.Getpid(), Daemon: o.options.Daemon != nil, Runs: []dispatcher.Progress{}}
	if d := o.delegations.get(); d != nil {
		status.Daemon = true
		status.DaemonPID = d.pid
	}
	for _, run := range o.Dispatcher.Runs(dispatcher.Selector{}) {
		status.Runs = append(status.Runs, run.Progress())
	}
	status.Pauses, err = dispatcher.Pauses(history.New(o.Store))
	return status, err
}

func (o *Owner) run(ctx context.Context, req RunRequest, emit func(Report) error) error {
	jobs, err := req.Jobs(o.options.Tasks)
	if err != nil {
		return Usage(err)
	}
	requests := make([]dispatcher.Request, len(jobs))
	for i, job := range jobs {
		requests[i] = dispatcher.Request{Job: job, Trigger: dispatcher.Manual, IgnoreWindow: req.IgnoreWindow}
	}
	if len(jobs) > 0 {
		o.Notifier.Offer(jobs[0].Receivers)
	}
	return o.startAndFollow(ctx, requests, emit)
}

// startAndFollow starts none of the runs if one is outside its window.
func (o *Owner) startAndFollow(ctx context.Context, requests []dispatcher.Request, emit func(Report) error) error {
	for _, req := range requests {
		if err := dispatcher.CheckWindow(req.Job, time.Now()); err != nil && !req.IgnoreWindow {
			return Usage(err)
		}
	}
	var followers sync.WaitGroup
	defer followers.Wait()
	for _, req := range requests {
		run, err := o.Start(req)
		if err != nil {
			_ = emit(Report{Problem: err.Error()})
			continue
		}
		followers.Go(func() { reportOn(ctx, run, emit) })
	}
	return nil
}

// reportOn reports on a run until it ends. The run goes on if its caller leaves.
func reportOn(ctx context.Context, run *dispatcher.Run, emit func(Report) error) {
	_ = run.Follow(ctx, func(u dispatcher.Update) error { return emit(Report{Update: &u}) })
}

func (o *Owner) retry(ctx context.Context, req RetryRequest, emit func(Report) error) error {
	status, _, err := o.Broker.Conversation(req.ID)
	if err != nil {
		return Usage(err)
	}
	if status.Tag == notify.Tag {
		callers, err := req.Config.Parse(o.options.Tasks)
		if err != nil {
			return Usage(err)
		}
		return o.Notifier.Retry(req.ID, callers.Receivers())
	}
	q, err := planner.FindQuarantine(history.New(o.Store), status)
	if err != nil {
		return Usage(err)
	}
	job, err := dispatcher.JobOf(q.Run, req.DSN, o.options.Tasks)
	if err != nil {
		return Usage(err)
	}
	retry := dispatcher.Request{Job: req.Config.Supply(job), Trigger: dispatcher.Retry, Only: q.Object, IgnoreWindow: req.IgnoreWindow}
	return o.startAndFollow(ctx, []dispatcher.Request{retry}, emit)
}

func (o *Owner) abort(ctx context.Context, req AbortRequest, emit func(Report) error) error {
	var work sync.WaitGroup
	defer work.Wait()
	var seen []int64
	abortAll := func(which dispatcher.Selector) error {
		for _, run := range o.Dispatcher.Runs(which) {
			run.Abort(req.KeepPaused)
			if !slices.Contains(seen, run.ID()) {
				seen = append(seen, run.ID())
				work.Go(func() { reportOn(ctx, run, emit) })
			}
		}
		orphans, err := dispatcher.Orphans(history.New(o.Store), which)
		for _, run := range orphans {
			if !slices.Contains(seen, run.ID) {
				seen = append(seen, run.ID)
				work.Go(func() { o.abortOrphan(run, req, emit) })
			}
		}
		return err
	}
	if req.DSN == "" {
		return abortAll(req.Selector)
	}

	// Runs at that address stop at once. Only the server can say which others are on it.
	server, err := config.ServerAt(req.DSN)
	if err != nil {
		return Usage(err)
	}
	req.Server = server.Name
	if err := abortAll(req.Selector); err != nil {
		return err
	}
	req.Server, err = o.Dispatcher.Instance(ctx, server)
	if err == nil {
		return abortAll(req.Selector)
	}
	if len(seen) > 0 {
		return nil
	}
	return err
}

func (o *Owner) abortOrphan(run history.Run, req AbortRequest, emit func(Report) error) {
	job, err := dispatcher.JobOf(run, req.DSN, o.options.Tasks)
	if err == nil {
		// The caller is waiting: a server that cannot be reached is reported, not waited for.
		stopping := run
		stopping.Ended = time.Time{}
		run, err = o.Dispatcher.AbortOrphan(context.Background(), job, run, req.KeepPaused, func(left []sqlserver.Lingering) {
			progress := dispatcher.Progress{Run: stopping, Stopping: true, Lingering: left}
			_ = emit(Report{Update: &dispatcher.Update{Progress: progress}})
		})
	}
	switch {
	case err == nil:
		_ = emit(Report{Update: &dispatcher.Update{Progress: dispatcher.Progress{Run: run}}})
	case run.SessionsLeft:
		const problem = "run %d of %s may have left a session on %s: %v; give --dsn with a login that can reach it"
		_ = emit(Report{Problem: fmt.Sprintf(problem, run.ID, run.Job, run.Server, err)})
	default:
		_ = emit(Report{Problem: fmt.Sprintf("run %d of %s on %s: %v", run.ID, run.Job, run.Server, err)})
	}
}
