package linode_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// lifecycle takes one smallest instance through create, find and delete. It is
// the body of the live test, so it cleans up whatever happens.
type lifecycle struct {
	client       *linode.Client
	poll, settle time.Duration // settle: how long a create of unknown outcome may take to show
	label        string
	id           int
}

func (l *lifecycle) run(ctx context.Context) (err error) {
	l.label = "skein-live-" + strings.ToLower(rand.Text()[:12])
	call := create(l.label, func(s *cloud.CreateSpec) { s.Tags, s.UserData = []string{l.label}, "#cloud-config\n{}\n" })
	made := l.client.Do(ctx, call)
	l.id = made.Instance.ID
	if made.Err == nil || !made.Err.Refused() {
		defer func() { err = errors.Join(err, l.cleanUp(context.WithoutCancel(ctx))) }()
	}
	if made.Err != nil {
		return fmt.Errorf("create %s: %w", l.label, made.Err)
	}

	listed := func(r cloud.Result) bool { return len(r.Instances) == 1 && r.Instances[0].ID == l.id }
	if err := l.await(ctx, cloud.Call{Op: cloud.OpFind, Label: l.label}, listed); err != nil {
		return err
	}
	if err := l.await(ctx, cloud.Call{Op: cloud.OpList, Tag: l.label, Page: 1}, listed); err != nil {
		return err
	}
	if again := l.client.Do(ctx, call); !again.Is(cloud.LabelTaken) {
		return fmt.Errorf("a second create of %s gave %s, not a taken label", l.label, outcome(again))
	}
	return l.await(ctx, cloud.Call{Op: cloud.OpGet, InstanceID: l.id}, func(r cloud.Result) bool { return r.Instance.Status == "running" })
}

func (l *lifecycle) await(ctx context.Context, call cloud.Call, done func(cloud.Result) bool) error {
	ctx, cancel := context.WithTimeout(ctx, l.settle)
	defer cancel()
	for {
		result := l.client.Do(ctx, call)
		if done(result) {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s of %s never gave the awaited answer; the last was %s", call.Op, l.label, outcome(result))
		case <-time.After(l.poll):
		}
	}
}

func outcome(r cloud.Result) string {
	if r.Err == nil {
		return "a success"
	}
	return fmt.Sprintf("%s (%s)", r.Err.Fault, r.Err.Reason)
}

// cleanUp goes by the label too, since a failed create may have made an instance.
func (l *lifecycle) cleanUp(ctx context.Context) error {
	ids := []int{l.id}
	err := l.await(ctx, cloud.Call{Op: cloud.OpFind, Label: l.label}, func(r cloud.Result) bool {
		for _, in := range r.Instances {
			ids = append(ids, in.ID)
		}
		return r.Err == nil && slices.Max(ids) != 0
	})
	gone := func(r cloud.Result) bool { return r.Is(cloud.NotFound) }
	for _, id := range ids {
		if id != 0 {
			err = errors.Join(err,
				l.await(ctx, cloud.Call{Op: cloud.OpDelete, InstanceID: id}, func(r cloud.Result) bool { return r.Err == nil || gone(r) }),
				l.await(ctx, cloud.Call{Op: cloud.OpGet, InstanceID: id}, gone))
		}
	}
	if err != nil {
		return fmt.Errorf("check by hand that no instance %s is left: %w", l.label, err)
	}
	return nil
}

func TestLifecycleLeavesNothingBehind(t *testing.T) {
	for name, switches := range linodesim.BothAnswers() {
		for _, lying := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/lying=%t", name, lying), func(t *testing.T) {
				f := newFixture(t, linodesim.Options{Switches: switches, BootTime: 20 * time.Millisecond, Lag: 20 * time.Millisecond})
				if lying {
					f.sim.Inject(linodesim.Fault{Kind: linodesim.Lying})
				}
				l := lifecycle{client: f.client, poll: 5 * time.Millisecond, settle: time.Minute}
				if err := l.run(t.Context()); (err != nil) != lying {
					t.Errorf("got %v", err)
				}
				if made, left := f.sim.Ledger().Creates, f.sim.Instances(); len(made) != 1 || len(left) != 0 {
					t.Errorf("made %v, left %v", made, left)
				}
			})
		}
	}
}
