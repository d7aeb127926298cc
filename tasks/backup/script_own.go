package backup

import (
	"cmp"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/tasks"
)

// Own is what maintd knows of a database's backups that msdb does not.
type Own struct {
	// Memory is nil where there is no state directory.
	Memory tasks.Memory
	// Unread is why the state directory could not be opened, or nil.
	Unread error
	// Directory tells which records are a server's. Without it, they go by its name.
	Directory tasks.Directory
	// Jobs are the tasks of the config's jobs, the likeliest first.
	Jobs []tasks.Task
}

// ownRecords finds maintd's record of a backup that msdb lists, whichever server took it.
type ownRecords struct {
	byID map[string]*record
	// byPath holds those without msdb's ID, by each of their paths in lower case.
	byPath map[string]*record
	// kept holds those whose files exist.
	kept []*record
}

// records reads those of a database, in any letter case, as msdb may match its name.
func (o Own) records(database string) (ownRecords, error) {
	found := ownRecords{byID: map[string]*record{}, byPath: map[string]*record{}}
	if o.Memory == nil {
		return found, o.Unread
	}
	jobs, err := o.Memory.Recall("", "", termsFact)
	if err != nil {
		return found, err
	}
	spellings := map[string]bool{database: true}
	for _, job := range jobs {
		if strings.EqualFold(job.Database, database) {
			spellings[job.Database] = true
		}
	}
	for spelling := range spellings {
		for _, kind := range []string{attemptFact, latestFact, fileFact} {
			records, err := recallRecords(o.Memory, "", spelling, kind)
			if err != nil {
				return found, err
			}
			for i := range records {
				records[i].confirmZone()
				found.add(&records[i])
				if kind == fileFact {
					found.kept = append(found.kept, &records[i])
				}
			}
		}
	}
	return found, nil
}

// add never lets one record of a backup hide another that rules it out.
func (o ownRecords) add(r *record) {
	index, keys := o.byID, []string{r.ID}
	if r.ID == "" || r.ID == r.Tag {
		index, keys = o.byPath, r.paths()
	}
	for _, key := range keys {
		key = strings.ToLower(key)
		if index[key] == nil || index[key].Unusable == "" {
			index[key] = r
		}
	}
}

// complete adds what the records know to msdb's row, and reports whether there is one.
func (o ownRecords) complete(b *backup) bool {
	byPath := o.byPath[strings.ToLower(b.Copies[0][0])]
	byID := o.byID[strings.ToLower(b.ID)]
	for _, r := range []*record{byPath, byID} {
		if r != nil {
			b.Unusable = cmp.Or(b.Unusable, r.Unusable)
			b.Access, b.own = r.Access, r
			if len(r.Damaged) > 0 {
				b.Copies = slices.Clone(r.Copies) // the mirrors that passed
			}
		}
	}
	// The record was made as the backup ended, when the server's offset was still to be seen.
	if byID != nil && b.ZoneUnknown && !byID.ZoneUnknown {
		b.Started = b.Started.Add(byID.Finished.Sub(b.Finished)).In(byID.Finished.Location())
		b.Finished, b.ZoneUnknown = byID.Finished, false
	}
	return byPath != nil || byID != nil
}

// forScript is the backup as a script uses it where msdb does not list it.
func (r *record) forScript() *backup {
	b := r.backup
	b.own, b.taker = r, r.server
	return &b
}

// lacking lists the chosen records that are not among the backups which msdb
// lists. next is the log backup that would be taken now.
func (o ownRecords) lacking(listed []*backup, next chain.Set, chosen func(*record) bool) []*record {
	known := map[string]bool{}
	proved := []*chain.Set{&next}
	for _, b := range listed {
		known[b.ID], known[b.Copies[0][0]] = true, true
		proved = append(proved, &b.Set)
	}
	var found []*record
	var doubtful []*chain.Set
	for _, r := range o.kept {
		if r.ID == "" || r.Disowned || known[r.ID] || known[r.Copies[0][0]] || !chosen(r) {
			continue
		}
		found = append(found, r)
		if r.ofFormat1() {
			doubtful = append(doubtful, &r.Set)
		} else {
			proved = append(proved, &r.Set)
		}
	}
	linked := chain.Linked(proved, doubtful)
	return slices.DeleteFunc(found, func(r *record) bool { return r.ofFormat1() && !linked[&r.Set] })
}

// accessTo finds the job that writes to the URL under which a file lies, and the longest such URL wins.
func (o Own) accessTo(file string) (found access, known bool) {
	longest := 0
	for _, task := range o.Jobs {
		job, isBackup := task.(*Task)
		if !isBackup {
			continue
		}
		for _, url := range slices.Concat(job.URL, job.Mirror) {
			root := strings.ToLower(trimSeparator(url)) + "/"
			if len(root) > longest && strings.HasPrefix(strings.ToLower(file), root) {
				found, longest = job.access(), len(root)
			}
		}
	}
	return found, longest > 0
}
