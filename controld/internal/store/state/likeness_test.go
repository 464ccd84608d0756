package state

import (
	"bytes"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestMachinesShareWhatIsAlikeAndKeepWhatIsNot(t *testing.T) {
	store := NewStore()
	put := func(name, image, team string) {
		m, d := &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{v1.LabelSet: "web", "team": team}}}, store.Draft()
		m.Spec.ProviderSpec.Value = &v1.Linode{}
		m.Spec.ProviderSpec.Value.Image = image
		Machines.Put(d, m)
		if err := store.Apply(d.Index()+1, d.Entry()); err != nil {
			t.Fatal(err)
		}
	}
	put("a", "old", "red")
	put("b", "old", "red")
	put("c", "old", "red")
	put("b", "old", "blue")
	put("c", "new", "red")

	var saved bytes.Buffer
	if err := store.View().Save(&saved); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(&saved)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []*Store{store, loaded} {
		all, got := Machines.List(s.View()), ""
		for _, m := range all {
			got += m.Spec.ProviderSpec.Value.Image + " " + m.Labels["team"] + "; "
		}
		if shared := all[0].Spec.ProviderSpec.Value == all[1].Spec.ProviderSpec.Value; !shared || got != "old red; old blue; new red; " {
			t.Errorf("got %s, and sharing is %v", got, shared)
		}
	}
}
