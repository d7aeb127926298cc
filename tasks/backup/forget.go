package backup

import (
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
)

// urlMemory is how long backups at a URL are remembered, as the server cannot
// tell whether they still exist.
const urlMemory = 400 * 24 * time.Hour

// tidying is the step that follows a full backup, unless there are too few records to forget one.
func tidying(in tasks.Input) []tasks.Step {
	records, err := in.Memory.Recall(in.Instance, in.Database.Name, fileFact)
	if err == nil && len(records) < 2 {
		return nil
	}
	return []tasks.Step{{Kind: tidyStep, Reason: "forget the backups whose files are gone", Intent: tasks.Encode(intent{})}}
}

// tidy fails no run, since the next full backup makes up for it.
func (t *Task) tidy(ctx context.Context, x tasks.Execution) (tasks.Result, error) {
	r := t.runner(x)
	err := r.forgetMissing(ctx)
	if err != nil && !r.files.broken(ctx) {
		r.warn("cannot tidy the record of older backups: " + err.Error())
		return r.result, nil
	}
	return r.result, err
}

// forgetMissing keeps the records from outgrowing the files where someone else
// deletes those. It forgets only what precedes the last two full backups.
func (r *runner) forgetMissing(ctx context.Context) error {
	in := r.x.Input
	records, err := recallRecords(in.Memory, in.Instance, in.Database.Name, fileFact)
	if err != nil {
		return err
	}
	slices.SortFunc(records, func(a, b record) int { return a.Recorded.Compare(b.Recorded) })
	previous, last := 0, 0
	for i, old := range records {
		if old.Type == chain.Full && (!old.CopyOnly || old.Job == in.Job) {
			previous, last = last, i
		}
	}
	type series struct {
		job  string
		kind chain.Type
	}
	older, inUse := map[series][]*record{}, map[string]bool{in.Job: true}
	for i, old := range records {
		// msdb may still list a bad backup at a URL, and only its record rules it out.
		if i >= previous || old.Unusable != "" && old.atURL() {
			inUse[old.Job] = true
			continue
		}
		of := series{old.Job, old.Type}
		older[of] = append(older[of], &records[i])
	}
	for of, candidates := range older {
		all, err := r.forgetOldest(ctx, candidates)
		if err != nil {
			return err
		}
		inUse[of.job] = inUse[of.job] || !all
	}

	// Terms without files are of no use. A job's next backup states them again.
	jobs, err := tasks.Recall[terms](in, termsFact)
	for job := range jobs {
		if !inUse[job] {
			r.remember(in.Fact(termsFact, job, nil), in.Fact(lullFact, job, nil))
		}
	}
	return err
}

// forgetOldest forgets records up to the first whose files are still there, and reports whether that was all.
func (r *runner) forgetOldest(ctx context.Context, records []*record) (all bool, err error) {
	for batch := range slices.Chunk(records, batchSize) {
		found, err := r.files.findAll(ctx, filesOf(batch))
		if err != nil {
			return false, err
		}
		for _, old := range batch {
			outlived := old.atURL() && r.x.Now.Sub(old.Recorded) > urlMemory
			if !outlived && !found.all(old.paths(), absent) {
				return false, nil
			}
			r.remember(old.forgotten(r.x.Input)...)
		}
	}
	return true, nil
}
