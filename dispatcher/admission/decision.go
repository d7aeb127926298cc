package admission

import "github.com/maintd/maintd/broker"

// Decision is what Admit says of a table's next step: Start, Defer, Wait, Hold or Requeue.
type Decision interface{ decision() }

// Start gives the step a reader and cores, until Gate.Finish.
type Start struct {
	Cores int
	// TooLong, unless it is empty, says that no window is long enough for the step.
	TooLong string
}

// Defer leaves the step for the next run. A reader answers for it, and Gate.Finish follows.
type Defer struct {
	Reason string
	// TooLong is as in Start.
	TooLong string
}

// Wait starts nothing of the run in this lane. With no reason, it only waits for a reader or for cores.
type Wait struct{ Reason string }

// Hold sets this table aside, and lets the run's others go on.
type Hold struct{ Reason string }

// Requeue puts the table back at another rank.
type Requeue struct{ Rank broker.Rank }

func (Start) decision()   {}
func (Defer) decision()   {}
func (Wait) decision()    {}
func (Hold) decision()    {}
func (Requeue) decision() {}
