// Package backoff waits between tries.
package backoff

import (
	"context"
	"time"
)

// Pauses are waits that double, from First up to Longest.
type Pauses struct {
	First, Longest time.Duration

	last time.Duration
}

// Next returns the length of the next pause.
func (p *Pauses) Next() time.Duration {
	p.last = min(max(2*p.last, p.First), p.Longest)
	return p.last
}

// Wait sleeps for the next pause.
func (p *Pauses) Wait(ctx context.Context) error { return Sleep(ctx, p.Next()) }

// Reset makes the next pause the first again.
func (p *Pauses) Reset() { p.last = 0 }

// Sleep waits for so long. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return context.Cause(ctx)
}
