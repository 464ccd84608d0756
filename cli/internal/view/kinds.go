package view

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Kind is all that the command does differently for one kind of object. Any field may be left out.
type Kind struct {
	// Waits puts the kind's trouble into `skein status` and the dashboard.
	Waits bool
	// Conditions are what `skein wait` can ask for.
	Conditions func(v1.Object) []metav1.Condition
	// sections adds to `skein describe`, between the columns and the waits.
	sections func(p *terminal.Printer, d Description, now time.Time, wide bool)
	// Lingers is true if a delete takes time, so that --wait has something to follow.
	Lingers bool
	// Loses says what else a delete takes, after the object's name in the question.
	Loses func(v1.Object) string
}

var descriptors map[string]Kind

// The table is filled here, since its functions lead back to it.
func init() {
	owner := Kind{
		Waits:      true,
		Conditions: func(o v1.Object) []metav1.Condition { return o.(v1.Owner).OwnerStatus().Conditions },
		Loses: func(o v1.Object) string {
			return " and its " + Count(int(o.(v1.Owner).OwnerStatus().Replicas), "machine")
		},
		sections: describeOwner, Lingers: true,
	}
	descriptors = map[string]Kind{
		v1.KindMachinePool:       owner,
		v1.KindMachineDeployment: owner,
		v1.KindMachineSet:        owner,
		v1.KindMachine: {
			Waits:      true,
			Conditions: func(o v1.Object) []metav1.Condition { return o.(*v1.Machine).Status.Conditions },
			sections:   describeMachine, Lingers: true,
		},
		v1.KindSlot:         {Waits: true, sections: describeSlot, Lingers: true, Loses: slotData},
		v1.KindNotifier:     {Waits: true, sections: describeNotifier},
		v1.KindJob:          {Waits: true, sections: describeJob},
		v1.KindConfigRun:    {sections: describeRun},
		v1.KindMachineClass: {},
		v1.KindConfigBundle: {},
		v1.KindSecret:       {},
		v1.KindEvent:        {},
	}
}

// KindOf returns the descriptor of a kind.
func KindOf(kind string) Kind { return descriptors[kind] }

// HasPage reports whether the dashboard follows a kind, and has a page for each of its objects.
func (k Kind) HasPage() bool { return k.Waits || k.sections != nil }
