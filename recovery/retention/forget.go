package retention

import (
	"context"
	"slices"
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
)

// URLMemory is how long backups at a URL are remembered, as the server cannot
// tell whether they still exist.
const URLMemory = 400 * 24 * time.Hour

// ForgetMissing keeps the records from outgrowing the files where someone else
// deletes those. It forgets only what precedes the last two full backups. The
// changes must be saved after an error too.
func (j Job) ForgetMissing(ctx context.Context, files media.FileSystem) (changes recovery.Changes, err error) {
	records, err := j.Catalog.Kept(j.key())
	if err != nil {
		return nil, err
	}
	type source struct {
		job  string
		kind chain.Type
	}
	older := map[source][]*recovery.Record{}
	inUse := map[string]bool{j.Name: true}
	recent := j.lastButOneFull(records)
	for i, old := range records {
		// msdb may still list a bad backup at a URL, and only its record rules it out.
		if i >= recent || old.Unusable != "" && old.AtURL() {
			inUse[old.Job] = true
			continue
		}
		of := source{old.Job, old.Type}
		older[of] = append(older[of], &records[i])
	}
	for of, candidates := range older {
		missing, err := j.countMissing(ctx, files, candidates)
		for _, old := range candidates[:missing] {
			changes = append(changes, j.key().Forget(old.Tag))
		}
		if err != nil {
			return changes, err
		}
		inUse[of.job] = inUse[of.job] || missing < len(candidates)
	}

	// Terms without files are of no use. A job's next backup states them again.
	jobs, err := j.Catalog.Jobs(j.key())
	for _, job := range jobs {
		if !inUse[job.Name] {
			changes = append(changes, j.key().ForgetJob(job.Name))
		}
	}
	return changes, err
}

// lastButOneFull is its index among records that are oldest first, or 0.
func (j Job) lastButOneFull(records []recovery.Record) int {
	var previous, last int
	for i, r := range records {
		if r.Type == chain.Full && (!r.CopyOnly || r.Job == j.Name) {
			previous = last
			last = i
		}
	}
	return previous
}

// countMissing counts the records before the first whose files are still there.
func (j Job) countMissing(ctx context.Context, files media.FileSystem, records []*recovery.Record) (missing int, err error) {
	for batch := range slices.Chunk(records, media.BatchSize) {
		found, err := files.FindAll(ctx, recovery.PathsOf(batch))
		if err != nil {
			return missing, err
		}
		for _, old := range batch {
			outlived := old.AtURL() && j.Now.Sub(old.Recorded) > URLMemory
			if !outlived && !found.All(old.AllPaths(), media.Absent) {
				return missing, nil
			}
			missing++
		}
	}
	return missing, nil
}
