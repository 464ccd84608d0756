package state

import (
	"slices"
	"testing"

	"github.com/skein-fleet/skein/internal/level"
)

type gadget struct {
	Key
	Colour string `json:"colour,omitempty" level:"2"`
}

var (
	oldGadgets = table[gadget]("test gadget")
	newGadgets = table[gadget]("test gadget 2").since(2)
)

func TestADraftWritesOnlyWhatItsLevelHolds(t *testing.T) {
	d, red := NewStore().Draft(), &gadget{Key{"a"}, "red"}
	put := func(d *Draft) error {
		oldGadgets.Put(d, red)
		newGadgets.Put(d, red)
		return nil
	}
	format := func() byte { return must(d.Entry().Encode(NewClusterKey()))[0] }

	Clusters.Put(d, &Cluster{ID: "c"})
	_ = d.Try(put)
	if got := oldGadgets.Get(d, "a"); got.Colour != "" || newGadgets.Get(d, "a") != nil || Fit(d, red).Colour != "" || red.Colour != "red" || format() != 1 {
		t.Errorf("level 1 stored %+v and %+v in format %d", got, newGadgets.Get(d, "a"), format())
	}
	if want := []string{"test gadget.colour", "test gadget 2"}; !slices.Equal(d.Dropped(), want) {
		t.Errorf("dropped %q, want %q", d.Dropped(), want)
	}

	Clusters.Put(d, &Cluster{ID: "c", Level: level.Second})
	_ = d.Try(put)
	if oldGadgets.Get(d, "a") != red || newGadgets.Get(d, "a") != red || Fit(d, red) != red || format() != 2 {
		t.Errorf("level 2 stored %+v and %+v in format %d", oldGadgets.Get(d, "a"), newGadgets.Get(d, "a"), format())
	}
}
