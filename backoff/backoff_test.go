package backoff_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/backoff"
)

func TestPausesDoubleUpToTheLongestAndStartAgain(t *testing.T) {
	pauses := backoff.Pauses{First: 2, Longest: 7}
	got := []time.Duration{pauses.Next(), pauses.Next(), pauses.Next(), pauses.Next()}
	pauses.Reset()
	got = append(got, pauses.Next())
	if want := []time.Duration{2, 4, 7, 7, 2}; !slices.Equal(got, want) {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause, start := errors.New("enough"), time.Now()
		ctx, cancel := context.WithTimeoutCause(t.Context(), 90*time.Second, cause)
		defer cancel()
		pauses := backoff.Pauses{First: time.Minute, Longest: time.Hour}
		first, second := pauses.Wait(ctx), pauses.Wait(ctx)
		if first != nil || !errors.Is(second, cause) || time.Since(start) != 90*time.Second {
			t.Errorf("got %v and %v after %s", first, second, time.Since(start))
		}
	})
}
