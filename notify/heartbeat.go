package notify

import (
	"context"
	"net/http"
	"time"

	"github.com/rs/zerolog"
)

// Run calls the URL now and at each interval, until ctx ends. A failed call is
// not queued: the next one takes its place. The receivers are those of its config.
func (h Heartbeat) Run(ctx context.Context, of Receivers, log zerolog.Logger) {
	ticker := time.NewTicker(time.Duration(h.Every))
	defer ticker.Stop()
	for ctx.Err() == nil {
		err := withTimeLimit(ctx, func(ctx context.Context) error { return h.call(ctx, of.readSecret, http.MethodGet, nil) })
		if err != nil && ctx.Err() == nil {
			log.Warn().Err(err).Msg("heartbeat not delivered")
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
