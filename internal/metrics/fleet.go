package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/overview"
)

var (
	queueDepth      = describe("queue_depth", "Messages that wait or are in a reader's hands.", "queue")
	queueReaders    = describe("queue_readers", "Readers at work.", "queue")
	queueMaxReaders = describe("queue_max_readers", "The most readers allowed; 0 while no run uses the queue.", "queue")
	queueHeld       = describe("queue_held_messages", "Messages held back, as by a guard or a disabled queue.", "queue")
	queuePoisoned   = describe("queue_poisoned_messages", "Poison messages, each in a quarantined conversation.", "queue")
	queueEnabled    = describe("queue_enabled", "0 for a disabled queue.", "queue")

	jobLabels      = []string{jobLabel, "server", "part"}
	jobEnabled     = describe("job_enabled", "0 for a job that the daemon does not start.", jobLabels...)
	jobRunning     = describe("job_running", "Runs in progress.", jobLabels...)
	jobHeld        = describe("job_held", "1 while a pause, a guard, a queue or a lost server holds a run back.", jobLabels...)
	jobLastSuccess = describe("job_last_success_timestamp_seconds", "When the last successful run ended; 0 for never.", jobLabels...)
	jobLastOutcome = describe("job_last_outcome", "1, labelled with how the last run ended.", append(jobLabels, "outcome")...)
	jobLastElapsed = describe("job_last_duration_seconds", "How long the last run took.", jobLabels...)
	jobNextStart   = describe("job_next_start_timestamp_seconds", "When the next scheduled run starts.", jobLabels...)

	databaseLabels = []string{"server", "sql_instance", "database"}
	backupAge      = describe("backup_age_seconds", "Time since maintd's last backup of that type.", append(databaseLabels, "type")...)
	checkAge       = describe("integrity_check_age_seconds", "Time since maintd's last good integrity check.", databaseLabels...)
	backupOverdue  = describe("backup_overdue", "1 if a backup or integrity check is past max_age.", databaseLabels...)
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("maintd_"+name, help, labels, nil)
}

// fleet turns an overview into gauges.
type fleet struct {
	read func() (overview.Overview, error)
}

// Describe sends nothing, as describing by collecting would read before anyone has asked.
func (fleet) Describe(chan<- *prometheus.Desc) {}

func (f fleet) Collect(out chan<- prometheus.Metric) {
	o, err := f.read()
	if err != nil {
		out <- prometheus.NewInvalidMetric(queueDepth, err)
		return
	}
	g := gauges(out)
	for _, q := range o.Queues {
		g.queue(q)
	}
	g.jobs(o.Jobs, o.Running)
	for _, b := range o.Backups {
		g.backup(b)
	}
}

type gauges chan<- prometheus.Metric

func (g gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	g <- metric
}

func (g gauges) queue(q broker.QueueStatus) {
	g.set(queueDepth, float64(q.Depth), q.Name)
	g.set(queueReaders, float64(q.Readers), q.Name)
	g.set(queueMaxReaders, float64(q.MaxReaders), q.Name)
	g.set(queueHeld, float64(q.HeldMessages()), q.Name)
	g.set(queuePoisoned, float64(q.Quarantined), q.Name)
	g.set(queueEnabled, oneIf(q.Enabled), q.Name)
}

func (g gauges) jobs(jobs []overview.Job, runs []dispatcher.Progress) {
	running, held := map[overview.JobKey]float64{}, map[overview.JobKey]bool{}
	for _, p := range runs {
		key := overview.KeyOf(p.Run)
		running[key]++
		held[key] = held[key] || len(p.Held) > 0
	}
	for _, job := range jobs {
		key := job.Key()
		labels := []string{job.Job, job.Server, job.Part}
		g.set(jobEnabled, oneIf(job.Enabled), labels...)
		g.set(jobRunning, running[key], labels...)
		g.set(jobHeld, oneIf(held[key]), labels...)
		g.set(jobLastSuccess, timestamp(job.LastSuccess.Ended), labels...)
		if last := job.Last; last.ID != 0 {
			g.set(jobLastOutcome, 1, append(labels, string(last.Outcome))...)
			g.set(jobLastElapsed, last.Elapsed().Seconds(), labels...)
		}
		if len(job.Starts) > 0 {
			g.set(jobNextStart, timestamp(job.Starts[0].At), labels...)
		}
	}
}

func (g gauges) backup(b overview.Backup) {
	labels := []string{b.ServerName, b.Server, b.Database}
	g.set(backupOverdue, oneIf(len(b.Overdue) > 0), labels...)
	g.age(backupAge, b.Full, append(labels, "full")...)
	g.age(backupAge, b.Diff, append(labels, "diff")...)
	g.age(backupAge, b.Log, append(labels, "log")...)
	g.age(checkAge, b.Check, labels...)
}

// age leaves out what never happened.
func (g gauges) age(desc *prometheus.Desc, of time.Time, labels ...string) {
	if !of.IsZero() {
		g.set(desc, time.Since(of).Seconds(), labels...)
	}
}

func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.Unix())
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
