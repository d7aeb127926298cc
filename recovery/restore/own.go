package restore

import (
	"cmp"
	"slices"
	"strings"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/recovery/msdb"
	"github.com/maintd/maintd/sqlserver/inventory"
)

// Own is what maintd knows of a database's backups that msdb does not.
type Own struct {
	// Catalog is empty where there is no state directory.
	Catalog recovery.Catalog
	// Unread is why the state directory could not be opened, or nil.
	Unread error
	// Directory tells which records are a server's. Without it, they go by its name.
	Directory inventory.Directory
	// Destinations are those of the config's jobs, the likeliest first.
	Destinations []media.Destination
}

// ownRecords finds maintd's record of a backup that msdb lists, whichever server took it.
type ownRecords struct {
	byID map[string]*recovery.Record
	// byPath holds those without msdb's ID, by each of their paths in lower case.
	byPath map[string]*recovery.Record
	// kept holds those whose files exist.
	kept        []*recovery.Record
	unconverted []recovery.Unconverted
}

// records reads those of a database, in any letter case, as msdb may match its name.
func (o Own) records(database string) (ownRecords, error) {
	found := ownRecords{byID: map[string]*recovery.Record{}, byPath: map[string]*recovery.Record{}}
	if o.Unread != nil {
		return found, o.Unread
	}
	spellings, err := o.Catalog.Spellings(database)
	if err != nil {
		return found, err
	}
	for _, spelling := range spellings {
		if err := found.read(o.Catalog, recovery.Key{Database: spelling}); err != nil {
			return found, err
		}
	}
	found.unconverted, err = o.Catalog.Unconverted(recovery.Key{Database: database})
	return found, err
}

func (o *ownRecords) read(catalog recovery.Catalog, of recovery.Key) error {
	attempts, err := catalog.Attempts(of)
	if err != nil {
		return err
	}
	for i := range attempts {
		o.add(&attempts[i].Record)
	}
	latest, err := catalog.Latest(of)
	if err != nil {
		return err
	}
	for i := range latest {
		o.add(&latest[i])
	}
	kept, err := catalog.Kept(of)
	for i := range kept {
		o.add(&kept[i])
		o.kept = append(o.kept, &kept[i])
	}
	return err
}

// add never lets one record of a backup hide another that rules it out.
func (o ownRecords) add(r *recovery.Record) {
	confirmZone(r)
	index := o.byID
	keys := []string{r.ID}
	if r.ID == "" || r.ID == r.Tag {
		index = o.byPath
		keys = r.AllPaths()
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
	byPath := o.byPath[strings.ToLower(b.Path())]
	byID := o.byID[strings.ToLower(b.ID)]
	for _, r := range []*recovery.Record{byPath, byID} {
		if r != nil {
			b.Unusable = cmp.Or(b.Unusable, r.Unusable)
			b.Access = r.Access
			b.own = r
			if len(r.Damaged) > 0 {
				b.Copies = slices.Clone(r.Copies) // the mirrors that passed
			}
		}
	}
	// The record was made as the backup ended, when the server's offset was still to be seen.
	if byID != nil && b.ZoneUnknown && !byID.ZoneUnknown {
		b.Started = b.Started.Add(byID.Finished.Sub(b.Finished)).In(byID.Finished.Location())
		b.Finished = byID.Finished
		b.ZoneUnknown = false
	}
	return byPath != nil || byID != nil
}

// confirmZone accepts a guessed zone if maintd's own clock saw the backup end at that time.
func confirmZone(r *recovery.Record) {
	if r.Recorded.Sub(r.Finished).Abs() < msdb.JustNow {
		r.ZoneUnknown = false
	}
}

// backupOf is the backup as a script uses it where msdb does not list it.
func backupOf(r *recovery.Record) *backup {
	return &backup{Listed: msdb.Listed{Backup: r.Backup, Taker: r.Instance}, own: r}
}

// lacking lists the chosen records that are not among the backups which msdb
// lists. next is the log backup that would be taken now.
func (o ownRecords) lacking(listed []*backup, next chain.Set, chosen func(*recovery.Record) bool) []*recovery.Record {
	known := map[string]bool{}
	proved := []*chain.Set{&next}
	for _, b := range listed {
		known[b.ID] = true
		known[b.Path()] = true
		proved = append(proved, &b.Set)
	}
	var found []*recovery.Record
	var doubtful []*chain.Set
	for _, r := range o.kept {
		if r.ID == "" || r.Disowned || known[r.ID] || known[r.Path()] || !chosen(r) {
			continue
		}
		found = append(found, r)
		if r.OfFirstRelease() {
			doubtful = append(doubtful, &r.Set)
		} else {
			proved = append(proved, &r.Set)
		}
	}
	linked := chain.Linked(proved, doubtful)
	return slices.DeleteFunc(found, func(r *recovery.Record) bool { return r.OfFirstRelease() && !linked[&r.Set] })
}

// accessTo finds the job that writes to the URL under which a file lies, and the longest such URL wins.
func (o Own) accessTo(file string) (found media.Access, known bool) {
	longest := 0
	for _, to := range o.Destinations {
		root := strings.ToLower(media.TrimSeparator(to.URL)) + "/"
		if len(root) > longest && strings.HasPrefix(strings.ToLower(file), root) {
			found = to.Access
			longest = len(root)
		}
	}
	return found, longest > 0
}
