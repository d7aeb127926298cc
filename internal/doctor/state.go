package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/dispatcher"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/terminal"
	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/state"
	"github.com/maintd/maintd/state/history"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// past is what the state directory knows. Without one, it is zero.
type past struct {
	store *state.Store
	log   *history.Log
	// orphans are the runs that were cut off, and may have left sessions.
	orphans []history.Run
}

func (p past) close() {
	if p.store != nil {
		_ = p.store.Close() // nothing was written
	}
}

func (p past) Recall(server, database, kind string) ([]tasks.Fact, error) {
	if p.log == nil {
		return nil, nil
	}
	return p.log.Recall(server, database, kind)
}

func (past) Record(...tasks.Fact) error { return errors.New("doctor records nothing") }

func (c *chart) checkState(o Options) (p past) {
	if o.StateDir == "" {
		return p
	}
	c.current = "state"
	owner, err := control.Dial(o.StateDir)
	if err == nil {
		defer owner.Close(nil)
	}
	if err == nil || errors.Is(err, control.ErrNoOwner) {
		p, err = openState(o.StateDir, owner != nil)
	}
	if err != nil {
		c.add(Problem, "the state directory cannot be used",
			"repair it, or name another with state in the config or --state", lines(err)...)
		return p
	}
	c.check("state", o.StateDir+" can be used", func() error { return c.checkDaemon(o, owner, p) })
	c.checkAccess(o)
	c.checkCatalog(recovery.NewCatalog(p.store))
	c.check("queues", "none is disabled, and no message is quarantined or held", func() error {
		switch {
		case owner != nil:
			return c.checkQueues(owner)
		case p.store != nil:
			return c.checkQueues(broker.Stored(p.store))
		}
		return nil
	})
	return p
}

// checkCatalog says nothing unless the upgrade of the state had to leave some records of backups behind.
func (c *chart) checkCatalog(catalog recovery.Catalog) {
	left, err := catalog.Unconverted(recovery.Key{})
	if err != nil {
		c.add(Problem, "the record of backups cannot be read", "repair the state directory, or name another", lines(err)...)
	}
	var records []string
	for _, r := range left {
		records = append(records, fmt.Sprintf("%s of %s on %s: %s", r.Kind, r.Database, r.Instance, value.Plain(r.Text)))
	}
	c.addList(Warning, "some records of backups from an earlier release cannot be read, so their files never expire",
		"delete those files when no restore needs them; then stop maintd, and run in maintd.db: "+
			"DELETE FROM facts WHERE kind LIKE 'backup-%'", records)
}

func openState(dir string, owned bool) (past, error) {
	store, err := state.OpenReadOnly(dir)
	if errors.Is(err, state.ErrNoState) {
		return past{}, writable(dir)
	} else if err != nil {
		return past{}, err
	}
	p := past{store: store, log: new(history.New(store))}
	err = errors.Join(store.Verify(), writable(dir))
	if err == nil {
		p.orphans, err = p.log.Unswept()
	}
	if err == nil && !owned {
		var dead []history.Run
		dead, err = p.log.Unended()
		p.orphans = append(p.orphans, dead...)
	}
	if err != nil {
		p.close()
		return past{}, err
	}
	return p, nil
}

// writable makes and removes an empty file in a directory, or in the nearest one that exists.
func writable(dir string) error {
	f, err := os.CreateTemp(dir, "maintd.probe")
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return writable(parent)
	} else if err != nil {
		return fmt.Errorf("%s cannot be written: %w", dir, errors.Unwrap(err))
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

func (c *chart) checkDaemon(o Options, owner *control.Client, p past) (err error) {
	var status control.Status
	switch {
	case owner != nil:
		status, err = owner.Status()
	case p.log != nil:
		status.Pauses, err = dispatcher.Pauses(*p.log)
	}
	if err == nil && !status.Daemon && scheduled(o.Config) {
		c.add(Warning, "no daemon runs in "+o.StateDir+", so nothing starts on schedule", "start `maintd daemon`")
	}
	for _, pause := range status.Pauses {
		c.add(Warning, "paused: "+terminal.Pause(pause), "`maintd resume` lifts it")
	}
	return err
}

func (c *chart) checkQueues(view broker.View) error {
	queues, err := view.Queues()
	for _, q := range queues {
		if !q.Enabled {
			c.add(Problem, fmt.Sprintf("queue %s is disabled: %s", q.Name, q.DisabledReason),
				"remove the cause, then run `maintd queue enable`")
		}
		if q.Quarantined > 0 {
			c.add(Problem, fmt.Sprintf("queue %s has %s", q.Name, terminal.Count(q.Quarantined, "quarantined conversation")),
				"`maintd conversations` shows why; then `maintd conversations retry`, or `maintd conversations cleanup`")
		}
		var held []string
		for _, h := range q.Held {
			held = append(held, fmt.Sprintf("%d: %s", h.Messages, h.Reason))
		}
		c.addList(Warning, fmt.Sprintf("queue %s holds back %s", q.Name, terminal.Count(q.HeldMessages(), "message")),
			"they go on once the reason has passed; `maintd status` follows them, and `maintd run --abort` drops them", held)
	}
	return err
}
