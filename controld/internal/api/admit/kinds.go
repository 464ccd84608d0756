package admit

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/redact"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Kind is all that the server does differently for one kind of object.
type Kind struct {
	// write stores item i of an apply, or records why it cannot be.
	write func(a *application, i int, written v1.Object)
	// check, if set, judges item i once all are stored.
	check func(a *application, i int, written v1.Object)
	// recheck, if set, runs after each apply, which may have changed what such objects use.
	recheck func(*application)
	// remove deletes an object, or starts to.
	remove func(d *state.Draft, env Env, o v1.Object, force bool) error
	// act, if set, carries out the kind's own actions.
	act func(d *state.Draft, env Env, o v1.Object, action v1.Action, req v1.ActionRequest) (v1.ActionResult, error)

	// Show returns what a role may read of an object.
	Show func(v1.Object, v1.Role) v1.Object
	// Fields, if set, gives what a list can select by, beside the name.
	Fields func(v1.Object) fields.Set
	// Fleets, if set, lists the fleets that an object names and that need not exist. A user's scope must cover them.
	Fleets func(v1.Object) []NamedFleet
	// Cascades is true if a delete takes instances or volumes with it.
	Cascades bool
}

// NamedFleet is a fleet's name, or a pattern, with the field that holds it. An empty one stands for the whole cluster.
type NamedFleet struct {
	At      *field.Path
	Pattern string
}

var descriptors map[string]Kind

// KindOf returns the descriptor of a kind.
func KindOf(kind string) Kind { return descriptors[kind] }

// The table is filled here, since its functions lead back to it.
func init() {
	owner := Kind{write: (*application).owner, check: (*application).checkAfter, remove: deleteFleet, Show: redact.Owner, Fleets: watchedFleets, Cascades: true}
	descriptors = map[string]Kind{
		v1.KindMachinePool:       owner,
		v1.KindMachineDeployment: owner,
		v1.KindMachineSet:        owner,
		v1.KindMachineClass:      {write: (*application).plain, remove: deleteUnused, Show: redact.Class},
		v1.KindConfigBundle:      {write: (*application).bundle, remove: deleteUnused, Show: redact.Nothing},
		v1.KindSecret:            {write: (*application).secret, remove: deleteUnused, act: undoSecret, Show: redact.Secret},
		v1.KindConfigRun:         {write: readOnly("a ConfigRun is a record of what happened and cannot be edited"), remove: deleteRun, Show: redact.Nothing},
		v1.KindNotifier:          {write: (*application).plain, recheck: (*application).checkNotifiers, remove: deleteUnused, Show: redact.Nothing, Fleets: notifiedFleets},
		v1.KindJob:               {write: (*application).job, check: (*application).checkJob, remove: deleteUnused, act: runJob, Show: redact.Nothing, Fleets: jobFleet},
		v1.KindMachine: {
			write: (*application).machine, remove: deleteMachine, Show: redact.Machine, Cascades: true,
			Fields: func(o v1.Object) fields.Set { return fields.Set{"status.phase": string(o.(*v1.Machine).Status.Phase)} },
		},
		v1.KindSlot: {
			write:  readOnly("slots are made and changed by their fleet; set spec.slots on a deployment or pool"),
			remove: deleteSlot, act: replaceMissing, Show: redact.Nothing, Cascades: true,
		},
		v1.KindEvent: {
			write: readOnly("an Event is a record of what happened and cannot be edited"), remove: keepEvent, Show: redact.Event,
			Fields: func(o v1.Object) fields.Set {
				e := o.(*v1.Event)
				return fields.Set{
					"type": e.Type, "reason": e.Reason, "involvedObject.kind": e.InvolvedObject.Kind, "involvedObject.name": e.InvolvedObject.Name,
					"involvedObject.apiVersion": v1.APIVersion, "involvedObject.namespace": "",
				}
			},
		},
	}
}
