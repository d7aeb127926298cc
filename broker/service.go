package broker

import (
	"context"
	"time"
)

// MaxDeliveries is the number of failed deliveries that make a message poison.
const MaxDeliveries = 5

// Service is both ends of the conversations on one queue.
type Service struct {
	Queue      string
	Contract   Contract
	MaxReaders int

	// Admit decides about the best ready conversation whose group is free,
	// whenever a reader is. Nil starts everything.
	Admit func(Candidate) Verdict

	// Handle is the target. It is called exactly once for each Start, on a
	// goroutine of its own, after the delivery is counted on disk. The context
	// may be cancelled already (it is if that commit failed); its cause says
	// why. A panic counts as a Retry with no body.
	Handle func(context.Context, Delivery) Answer

	// Consume is the initiator. It hears of each answer in the transaction
	// that acknowledges it, before Admit is asked again, and may use tx freely.
	// An error fails the store, because the answer would otherwise be lost.
	// Nil ignores all notices.
	Consume func(tx *Tx, n Notice) error
}

// Candidate is a conversation whose first pending message could start now.
type Candidate struct {
	ID   ID
	Tag  int64
	Rank Rank
}

// Verdict is what Admit returns: Start, Wait, Hold or Requeue.
type Verdict struct {
	kind   verdictKind
	reason string
	rank   Rank
}

type verdictKind int

const (
	verdictWait verdictKind = iota
	verdictStart
	verdictHold
	verdictRequeue
)

// Start delivers the message.
func Start() Verdict { return Verdict{kind: verdictStart} }

// Wait starts nothing of the candidate's tag on this queue; other tags go on.
// Admit is asked again after Wake, and whenever a delivery of the queue ends or
// one of its conversations changes. With a reason, the tag's conversations show
// as held.
func Wait(reason string) Verdict { return Verdict{kind: verdictWait, reason: reason} }

// Hold sets only the candidate aside, until Release is called for its tag.
func Hold(reason string) Verdict { return Verdict{kind: verdictHold, reason: reason} }

// Requeue puts the candidate back at another rank. At the rank that it has
// already, it means Wait.
func Requeue(rank Rank) Verdict { return Verdict{kind: verdictRequeue, rank: rank} }

// Delivery is a message in a reader's hands. Its Deliveries include this one.
type Delivery struct {
	Message
	Conversation ID
	Tag          int64
	Reader       int // the queue's lowest free number, from 1
}

// Answer is what Handle returns: Reply, Retry, Poison, Later, Refund or End.
// Each takes a body for Consume, which may be nil. A body that breaks the
// contract ends the conversation with that error.
type Answer struct {
	kind  NoticeKind
	body  []byte
	err   error
	delay time.Duration
}

// Reply acknowledges the message. The conversation goes on to its next.
func Reply(body []byte) Answer { return Answer{kind: Replied, body: body} }

// Retry counts the delivery as failed. The message comes again after a back-off
// that holds no reader, or is poison if that was its last delivery.
func Retry(body []byte, err error) Answer { return Answer{kind: Retried, body: body, err: err} }

// Poison is Retry for a failure that another delivery would only repeat: the
// conversation is quarantined at once.
func Poison(body []byte, err error) Answer { return Answer{kind: Poisoned, body: body, err: err} }

// Later refunds the delivery and sets the conversation's timer.
func Later(body []byte, delay time.Duration) Answer {
	return Answer{kind: Refunded, body: body, delay: delay}
}

// Refund refunds the delivery and puts the message before Admit again at once.
func Refund(body []byte) Answer { return Later(body, 0) }

// End ends the conversation, with an error unless err is nil, and drops the
// messages behind this one.
func End(body []byte, err error) Answer { return Answer{kind: Ended, body: body, err: err} }

// NoticeKind says what happened to a conversation.
type NoticeKind string

// A conversation that is not cleaned up ends with exactly one Ended or Expired.
const (
	Replied  NoticeKind = "replied"
	Retried  NoticeKind = "retried"
	Refunded NoticeKind = "refunded" // by Later or Refund
	Poisoned NoticeKind = "poisoned" // and quarantined; with no answer if crashes used up the deliveries
	Ended    NoticeKind = "ended"    // by the answer End, or by Tx.End or Tx.EndWithError
	Expired  NoticeKind = "expired"  // its lifetime ran out
)

// Notice is what Consume hears.
type Notice struct {
	Kind         NoticeKind
	Conversation ID
	Tag          int64

	// Delivery is the one that was answered, and nil if there was none. Each
	// call of Handle leads to exactly one such notice, unless the store fails.
	Delivery *Delivery
	Body     []byte // of the answer
	Err      error  // of the answer, of EndWithError, or the poison's last

	// Gone says that nothing more will be delivered: the conversation has
	// ended, or was cleaned up while its handler ran. Sends to it are dropped.
	// If it has just ended, Tx.Messages still returns what it leaves undone.
	Gone bool
}
