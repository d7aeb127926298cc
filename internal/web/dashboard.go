package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/overview"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
)

const (
	// glanceRows keeps a panel short, until someone asks for all of it.
	glanceRows = 10
	mostRows   = 2000
)

// dashboard is the front page, of the fleet or of one server. In each panel trouble comes first.
type dashboard struct {
	frame
	Server string
	// Whole names the panel that is not cut short.
	Whole string
	// Tasks say what each run counts.
	Tasks []tasks.Definition

	Failed, Unfinished, Overdue, Quarantined, Disabled, Readers int

	Pauses  []dispatcher.Pause
	Servers panel[*serverRow]
	Running panel[dispatcher.Progress]
	Queues  panel[broker.QueueStatus]
	Next    panel[overview.Job]
	Backups panel[overview.Backup]
	Past    []history.Run
}

// panel is the first rows of a list.
type panel[Row any] struct {
	Name, Server string
	Rows         []Row
	Count        int
}

func newPanel[Row any](d *dashboard, name string, rows []Row) panel[Row] {
	limit := glanceRows
	if d.Whole == name {
		limit = mostRows
	}
	return panel[Row]{name, d.Server, head(limit, rows), len(rows)}
}

// serverRow is a server with its jobs.
type serverRow struct {
	Name               string
	Jobs               []jobChip
	Databases, Overdue int
	failed, unfinished int
}

type jobChip struct {
	overview.Job
	// Running is the number of its live run, or 0.
	Running int64
}

func (s *Server) showDashboard(w http.ResponseWriter, r *http.Request) error {
	o, err := s.options.Overview.Read()
	if err != nil {
		return err
	}
	d := newDashboard(o, r.FormValue("server"), r.FormValue("all"))
	d.Tasks = s.options.Tasks
	if d.Server == "" {
		if d.Past, err = s.history.Runs(history.Filter{Limit: glanceRows}); err != nil {
			return err
		}
	}
	return render(w, "dashboard", d)
}

func newDashboard(o overview.Overview, server, whole string) *dashboard {
	d := &dashboard{frame: frame{Title: cmp.Or(server, "Fleet"), Served: true, Live: true}, Server: server, Whole: whole, Pauses: o.Pauses}
	if server != "" {
		o = narrow(o, server)
		d.Past = lastRuns(o.Jobs)
	}
	for _, run := range o.Running {
		d.Readers += len(run.Readers)
	}
	d.Running = newPanel(d, "running", o.Running)
	d.Servers = newPanel(d, "servers", d.serverRows(o))
	d.Queues = newPanel(d, "queues", d.queuesInUse(o.Queues))

	next := keep(o.Jobs, func(job overview.Job) bool { return len(job.Starts) > 0 })
	slices.SortStableFunc(next, func(a, b overview.Job) int { return a.Starts[0].At.Compare(b.Starts[0].At) })
	d.Next = newPanel(d, "next", next)

	overdue := keep(o.Backups, func(b overview.Backup) bool { return len(b.Overdue) > 0 })
	others := keep(o.Backups, func(b overview.Backup) bool { return len(b.Overdue) == 0 })
	slices.SortStableFunc(others, func(a, b overview.Backup) int { return a.Full.Compare(b.Full) })
	d.Overdue, d.Backups = len(overdue), newPanel(d, "backups", append(overdue, others...))
	return d
}

// narrow leaves what concerns one server.
func narrow(o overview.Overview, server string) overview.Overview {
	o.Jobs = keep(o.Jobs, func(job overview.Job) bool { return job.Server == server })
	o.Running = keep(o.Running, func(p dispatcher.Progress) bool { return p.Run.Server == server })
	o.Backups = keep(o.Backups, func(b overview.Backup) bool { return b.ServerName == server })
	var queues []string
	for _, run := range lastRuns(o.Jobs) {
		queues = append(queues, dispatcher.QueueNames(run.Instance)...)
	}
	for _, p := range o.Running {
		queues = append(queues, dispatcher.QueueNames(p.Run.Instance)...)
	}
	o.Queues = keep(o.Queues, func(q broker.QueueStatus) bool { return slices.Contains(queues, q.Name) })
	return o
}

// lastRuns stands in for a search of the history, which no index serves by server.
func lastRuns(jobs []overview.Job) (runs []history.Run) {
	for _, job := range jobs {
		if job.Last.ID != 0 {
			runs = append(runs, job.Last)
		}
	}
	slices.SortFunc(runs, func(a, b history.Run) int { return cmp.Compare(b.ID, a.ID) })
	return runs
}

func (d *dashboard) serverRows(o overview.Overview) (rows []*serverRow) {
	running := map[overview.JobKey]int64{}
	for _, p := range o.Running {
		running[overview.KeyOf(p.Run)] = p.Run.ID
	}
	byName := map[string]*serverRow{}
	for _, job := range o.Jobs {
		row := byName[job.Server]
		if row == nil {
			row = &serverRow{Name: job.Server}
			byName[job.Server], rows = row, append(rows, row)
		}
		row.Jobs = append(row.Jobs, jobChip{job, running[job.Key()]})
		switch job.Last.Outcome {
		case history.RunFailed:
			row.failed, d.Failed = row.failed+1, d.Failed+1
		case history.Incomplete, history.RunAborted, history.Interrupted:
			row.unfinished, d.Unfinished = row.unfinished+1, d.Unfinished+1
		}
	}
	for _, b := range o.Backups {
		if row := byName[b.ServerName]; row != nil {
			row.Databases, row.Overdue = row.Databases+1, row.Overdue+min(len(b.Overdue), 1)
		}
	}
	slices.SortFunc(rows, func(a, b *serverRow) int {
		return cmp.Or(b.failed-a.failed, b.Overdue-a.Overdue, b.unfinished-a.unfinished, strings.Compare(a.Name, b.Name))
	})
	return rows
}

func (d *dashboard) queuesInUse(queues []broker.QueueStatus) []broker.QueueStatus {
	queues = keep(queues, func(q broker.QueueStatus) bool { return !q.Enabled || q.Conversations > 0 })
	trouble := func(q broker.QueueStatus) int {
		if !q.Enabled {
			return 2
		}
		return min(q.Quarantined, 1)
	}
	for _, q := range queues {
		if d.Quarantined += q.Quarantined; !q.Enabled {
			d.Disabled++
		}
	}
	slices.SortStableFunc(queues, func(a, b broker.QueueStatus) int { return cmp.Or(trouble(b)-trouble(a), b.Depth-a.Depth) })
	return queues
}

// keep returns a copy with the rows that match.
func keep[Row any](rows []Row, matches func(Row) bool) (kept []Row) {
	for _, row := range rows {
		if matches(row) {
			kept = append(kept, row)
		}
	}
	return kept
}
