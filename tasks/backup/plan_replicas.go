package backup

import (
	"context"
	"errors"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/sqlserver/inventory"
	"github.com/maintd/maintd/tasks"
)

// addUnlessPreferredDoes adds the backup of a replica that is its own group's primary, or of a lone database.
func (p *planner) addUnlessPreferredDoes(ctx context.Context) error {
	db := p.in.Database
	if db.Replicated && len(p.in.Peers) > 0 && p.in.Server.Enterprise() && p.allowedOnSecondary() && !p.IgnorePreference {
		preferred, err := preferredHere(ctx, p.session, db.Name)
		if err != nil {
			return err
		}
		if !preferred {
			return p.addInTurn(ctx, tasks.Fallback, "unless the preferred secondary takes it")
		}
	}
	return p.addOwnType(ctx, intent{}, "")
}

func (p *planner) onSecondary(ctx context.Context) error {
	adrift, err := resolving(ctx, p.session, p.in.Database.Name)
	if err != nil {
		return err
	}
	if adrift {
		return p.skip("this replica is resolving, so the availability group may have no primary to take the backup", true)
	}
	if reason := p.notOnSecondary(p.in); reason != "" {
		return p.leaveToReplica(ctx, reason)
	}
	if p.Type == chain.Log && p.state.Fork.ID != "" && p.state.LogStart == "" {
		return p.leaveToReplica(ctx, noChain+", which only a full backup on the primary can start")
	}
	if p.in.Database.Forwarder {
		return p.addUnlessPreferredDoes(ctx)
	}
	preferred, err := preferredHere(ctx, p.session, p.in.Database.Name)
	if err != nil {
		return err
	}
	if !preferred {
		return p.leaveToReplica(ctx, "this secondary replica is not the preferred one for backups, or is not synchronizing")
	}
	return p.addOwnType(ctx, intent{}, "")
}

// leaveToReplica skips the backup only on evidence that another replica takes it.
// If there is none yet, the job's runs on other replicas may be about to give some.
func (p *planner) leaveToReplica(ctx context.Context, reason string) error {
	found, err := readEvidence(ctx, p.session, p.in, p.state)
	if err != nil {
		return err
	}
	p.plan.Backups = append(p.plan.Backups, keyOf(p.in).SetEvidence(found))
	switch taken := p.takenInTime(p.in, found); {
	case taken != "":
		p.plan.Work, err = p.expiryOfEarlier(p.in)
		return errors.Join(err, p.skip(reason+"; "+taken, false))
	case p.Type == chain.Full && p.notOnSecondary(p.in) == "":
		// Copies leave no trace on other replicas, and one more disturbs no chain.
		return p.addInTurn(ctx, tasks.Witness, "unless another replica takes it")
	case len(p.in.Peers) == 0:
		return p.skip(p.noEvidence(p.in, reason), true)
	}
	p.plan.Work = []tasks.Work{{Steps: []tasks.Step{{Kind: witnessStep, Reason: reason, Intent: tasks.Encode(intent{})}}}}
	return p.awaitReplicas(ctx, tasks.Witness, p.plan.Work)
}

// addInTurn adds a backup that other replicas get the first chance at.
func (p *planner) addInTurn(ctx context.Context, turn tasks.Turn, reason string) error {
	before := len(p.plan.Work)
	if err := p.addOwnType(ctx, intent{StandsIn: true}, reason); err != nil {
		return err
	}
	return p.awaitReplicas(ctx, turn, p.plan.Work[before:])
}

func (p *planner) awaitReplicas(ctx context.Context, turn tasks.Turn, work []tasks.Work) error {
	names, err := inventory.ReplicaNames(ctx, p.session, p.in.Database.Name)
	if turn == tasks.Witness && p.in.Database.Forwarded {
		names = nil // the primary is in another group, so it waits for every run of the job
	}
	for i := range work {
		work[i].Turn = turn
		work[i].Replicas = names
	}
	return err
}
