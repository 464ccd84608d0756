package rotation

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/agents/hub"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Rotator does this server's part in a rotation, and drives it while the server leads.
type Rotator struct {
	node     *cluster.Node
	hub      *hub.Hub
	bundles  *bundles.Dir
	stepped  <-chan struct{}
	askOffer cluster.Question[offer, struct{}]
	askStep  cluster.Question[request, Confirmation]
	// mu is held while the data folder's keys or CAs change. The state is read
	// under it, so that no phase is carried out after a later one.
	mu sync.Mutex
}

// New also answers the leader's questions.
func New(node *cluster.Node, hub *hub.Hub, bundles *bundles.Dir) *Rotator {
	r := &Rotator{node: node, hub: hub, bundles: bundles, stepped: node.Watch(changesStep)}
	r.askOffer = cluster.NewQuestion(node, "/rotation-offer", r.keep)
	r.askStep = cluster.NewQuestion(node, "/rotation-step", r.carryOut)
	return r
}

// offer comes before a rotation, to every server. It has a key if that is what will change.
type offer struct {
	Key []byte `json:"key,omitempty"`
}

func (r *Rotator) keep(ctx context.Context, o offer) (none struct{}, err error) {
	if _, err := r.node.Sync(ctx); err != nil || o.Key == nil {
		return none, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if state.Rotating(r.node.Store.View()) != nil {
		return none, errors.New("another rotation has begun")
	}
	key, err := state.ParseClusterKey(o.Key)
	if err != nil {
		return none, err
	}
	return none, r.node.Dir.KeepKey(key)
}

// step names a phase of one rotation.
type step struct {
	ID    string           `json:"id"`
	Phase v1.RotationPhase `json:"phase"`
}

func stepOf(r *state.Rotation) step {
	if r == nil {
		return step{}
	}
	return step{r.Status.ID, r.Status.Phase}
}

// request asks a server for a step. Room is how many of its agents it may send to renew.
type request struct {
	Step step `json:"step"`
	Room int  `json:"room,omitempty"`
}

// Confirmation says that a server has carried a step out.
type Confirmation struct {
	// Moved lists the agents that are linked to it with the new CA, and Moving those just sent to get it.
	Moved  []string `json:"moved,omitempty"`
	Moving []string `json:"moving,omitempty"`
	// Busy lists those that will be sent once their commands have ended.
	Busy []string `json:"busy,omitempty"`
}

func (r *Rotator) carryOut(ctx context.Context, asked request) (c Confirmation, err error) {
	if _, err := r.node.Sync(ctx); err != nil {
		return c, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	view := r.node.Store.View()
	if rotation := state.Rotating(view); rotation == nil || stepOf(rotation) != asked.Step {
		return c, errors.New("the rotation is in another phase now")
	}
	return CarryOut(view, local{r.node.Dir, r.hub, r.node.Network, r}, asked.Room)
}

// Server is what a rotation changes on one server.
type Server interface {
	UseKey(id string) error
	Reseal() error
	DropSpares() error
	Follow(state.Reader) error
	MoveAgents(limit int, patience bool) (moved, dropped, busy []string)
	Redial()
}

// local is the Server that this program is.
type local struct {
	*datadir.Dir
	*hub.Hub
	*peer.Network
	rotator *Rotator
}

func (l local) Reseal() error {
	return errors.Join(l.rotator.node.Reseal(), l.rotator.bundles.Reseal())
}

// CarryOut does one server's part of the present phase. Room is how many of its agents it may send to renew.
func CarryOut(r state.Reader, s Server, room int) (c Confirmation, err error) {
	status := state.Rotating(r).Status
	if status.Of == v1.RotatedKey {
		return c, changeKey(s, status)
	}
	if err := s.Follow(r); err != nil {
		return c, err
	}
	switch status.Phase {
	case v1.RotationMove:
		c.Moved, c.Moving, c.Busy = s.MoveAgents(room, true)
	case v1.RotationSwitch, v1.RotationRetire:
		s.MoveAgents(math.MaxInt, false) // There are none, unless it was forced.
		s.Redial()
	}
	return c, nil
}

func changeKey(s Server, status v1.RotationStatus) error {
	if err := s.UseKey(status.To); err != nil || status.Phase == v1.RotationSwitch {
		return err
	}
	// Retire looks again, which costs little if there is nothing left.
	if err := s.Reseal(); err != nil || status.Phase == v1.RotationReseal {
		return err
	}
	return s.DropSpares()
}
