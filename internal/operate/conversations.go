package operate

import (
	"context"
	"errors"

	"github.com/maintd/maintd/broker"
	"github.com/maintd/maintd/internal/control"
)

// Conversations checks that each of those named is open. With none named, it lists the quarantined.
func (o *Operator) Conversations(named []broker.ID) ([]broker.ID, error) {
	if len(named) == 0 {
		return o.quarantined()
	}
	for _, id := range named {
		_, _, err := o.owner.Conversation(id)
		if errors.Is(err, broker.ErrNotFound) {
			return nil, control.NoConversation(id)
		}
		if err != nil {
			return nil, err
		}
	}
	return named, nil
}

func (o *Operator) quarantined() ([]broker.ID, error) {
	conversations, err := o.owner.Conversations(broker.Filter{State: broker.Quarantined})
	ids := make([]broker.ID, len(conversations))
	for i, c := range conversations {
		ids[i] = c.ID
	}
	return ids, err
}

// Retry takes quarantined conversations up again, one after the other, and follows their runs.
func (o *Operator) Retry(ctx context.Context, ids []broker.ID, ignoreWindow bool, show Show) (Result, error) {
	req := control.RetryRequest{DSN: o.workspace.DSN, IgnoreWindow: ignoreWindow}
	if c, err := o.workspace.OptionalConfig(); err == nil {
		req.Config = c.Hand()
	}
	return o.follow(show, func(report func(control.Report)) error {
		for _, id := range ids {
			req.ID = id
			if err := o.owner.Retry(ctx, req, report); err != nil {
				return err
			}
		}
		return nil
	})
}

// Cleanup removes conversations. One that fails does not keep the others.
func (o *Operator) Cleanup(ids []broker.ID) error {
	var errs []error
	for _, id := range ids {
		errs = append(errs, o.owner.Cleanup(id))
	}
	return errors.Join(errs...)
}
