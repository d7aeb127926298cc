package recovery

import "time"

// Change is one edit of a database's part of the catalog. The methods of Key
// make them. It travels as JSON in a step's result.
type Change struct {
	Of   Key
	Edit edit
	// Name is the tag of a backup or the name of a job. Which other field is set depends on Edit.
	Name     string      `json:",omitzero"`
	At       time.Time   `json:",omitzero"`
	Record   *Record     `json:",omitzero"`
	Attempt  *Attempt    `json:",omitzero"`
	Terms    Terms       `json:",omitzero"`
	Quiet    QuietPeriod `json:",omitzero"`
	BadFulls BadFulls    `json:",omitzero"`
	Gap      Gap         `json:",omitzero"`
	Evidence Evidence    `json:",omitzero"`
}

// Changes are made in order.
type Changes []Change

type edit int

const (
	put edit = iota + 1
	putLatest
	setRechecked
	forget
	putAttempt
	forgetAttempt
	setTerms
	setQuietPeriod
	forgetJob
	setFullFailed
	setBadFulls
	setGap
	setEvidence
)

// Put adds a backup, or replaces the record with its tag.
func (k Key) Put(r Record) Change { return Change{Of: k, Edit: put, Record: &r} }

// PutLatest is Put, and makes the backup the latest of its type.
func (k Key) PutLatest(r Record) Change { return Change{Of: k, Edit: putLatest, Record: &r} }

// SetRechecked notes a verification that gave no verdict.
func (k Key) SetRechecked(tag string, at time.Time) Change {
	return Change{Of: k, Edit: setRechecked, Name: tag, At: at}
}

// Forget drops a backup whose files are gone. The latest of its type still tells the database's age.
func (k Key) Forget(tag string) Change { return Change{Of: k, Edit: forget, Name: tag} }

// PutAttempt adds an attempt, or replaces the one with its tag.
func (k Key) PutAttempt(a Attempt) Change { return Change{Of: k, Edit: putAttempt, Attempt: &a} }

// ForgetAttempt drops an attempt whose outcome is known.
func (k Key) ForgetAttempt(tag string) Change { return Change{Of: k, Edit: forgetAttempt, Name: tag} }

// SetTerms notes the terms with which a job runs.
func (k Key) SetTerms(job string, t Terms) Change {
	return Change{Of: k, Edit: setTerms, Name: job, Terms: t}
}

// SetQuietPeriod notes that a job's retention has nothing to delete for a time.
func (k Key) SetQuietPeriod(job string, q QuietPeriod) Change {
	return Change{Of: k, Edit: setQuietPeriod, Name: job, Quiet: q}
}

// ForgetJob drops a job's terms and its quiet period.
func (k Key) ForgetJob(job string) Change { return Change{Of: k, Edit: forgetJob, Name: job} }

// SetFullFailed notes that a full backup failed. The zero time says that one has succeeded.
func (k Key) SetFullFailed(at time.Time) Change { return Change{Of: k, Edit: setFullFailed, At: at} }

// SetBadFulls replaces the count of full backups that gave no base.
func (k Key) SetBadFulls(b BadFulls) Change { return Change{Of: k, Edit: setBadFulls, BadFulls: b} }

// SetGap notes a log backup of unknown LSNs.
func (k Key) SetGap(g Gap) Change { return Change{Of: k, Edit: setGap, Gap: g} }

// SetEvidence notes what a secondary shows of its group's backups.
func (k Key) SetEvidence(e Evidence) Change { return Change{Of: k, Edit: setEvidence, Evidence: e} }
