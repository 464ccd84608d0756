package revision

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type fleet struct {
	t     *testing.T
	d     *state.Draft
	owner *v1.MachineDeployment
	h     *state.History
}

func newFleet(t *testing.T) *fleet {
	return &fleet{t, state.NewStore().Draft(), &v1.MachineDeployment{TypeMeta: v1.TypeOf(v1.KindMachineDeployment), ObjectMeta: metav1.ObjectMeta{Name: "web"}}, &state.History{}}
}

func (f *fleet) save(spec v1.TemplateSpec) error {
	f.owner, f.h = new(*f.owner), new(*f.h)
	f.owner.Spec.Template.Spec = spec
	return Save(f.d, f.owner, f.h, "", time.Time{})
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) undo() {
	f.owner, f.h = new(*f.owner), new(*f.h)
	f.must(Undo(f.d, f.owner, f.h, &f.h.Revisions[0], "", time.Time{}))
}

func inline(value v1.Linode) v1.TemplateSpec {
	return v1.TemplateSpec{ProviderSpec: v1.ProviderSpec{Value: &value}}
}

func TestAHistoryKeepsItsLastGoodRevision(t *testing.T) {
	for good, want := range map[int]string{0: "1 4 12", -1: "3 4 12"} {
		f := newFleet(t)
		for i := range Kept + 2 {
			f.must(f.save(inline(v1.Linode{Region: fmt.Sprint("r", i)})))
			f.h.Current().Completed = i == good
		}
		if r := f.h.Revisions; len(r) != Kept || fmt.Sprint(r[0].Number, r[1].Number, f.h.Current().Number) != want {
			t.Errorf("kept %d, from %d and %d", len(r), r[0].Number, r[1].Number)
		}
	}
}

func TestUndoPinsAClassAndABundleUntilTheTemplateDropsThem(t *testing.T) {
	f := newFleet(t)
	using := func(name string) v1.TemplateSpec {
		return v1.TemplateSpec{ProviderSpec: v1.ProviderSpec{ValueFrom: &v1.ProviderSource{MachineClass: v1.NameRef{Name: name}}}, Config: &v1.Config{Bundle: name}}
	}
	putClass := func(name, version string) {
		class := &v1.MachineClass{ObjectMeta: metav1.ObjectMeta{Name: name}}
		class.Spec.ProviderSpec = inline(v1.Linode{Region: version}).ProviderSpec
		state.Classes.Put(f.d, class)
	}
	put := func(name, version string) {
		putClass(name, version)
		state.Bundles.Put(f.d, &v1.ConfigBundle{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.BundleSpec{Digest: version}})
	}
	runs := func(want string) {
		t.Helper()
		if spec := f.h.Current().Template.Spec; spec.ProviderSpec.Value.Region != want || spec.Config.Resolved.Digest != want {
			t.Fatalf("runs the class %s and the bundle %s, want %s", spec.ProviderSpec.Value.Region, spec.Config.Resolved.Digest, want)
		}
	}
	for _, want := range []string{"machineclass/a does not exist", "configbundle/a does not exist"} {
		if err := f.save(using("a")); err == nil || err.Error() != want {
			t.Fatalf("got %v, want %s", err, want)
		}
		putClass("a", "none")
	}
	for _, version := range []string{"first", "second"} {
		put("a", version)
		f.must(f.save(using("a")))
	}
	f.undo()
	runs("first")
	f.must(f.save(using("a")))
	runs("first")
	put("b", "other")
	f.must(f.save(using("b")))
	runs("other")
}

func TestUndoKeepsWhatBelongsToNoRevision(t *testing.T) {
	f := newFleet(t)
	version := func(region string, n int) v1.Linode {
		settings := v1.LinodeSettings{Image: fmt.Sprint(n), Tags: []string{fmt.Sprint(n)}, NodeBalancers: []v1.NodeBalancer{{ID: n}}}
		return v1.Linode{Region: region, LinodeSettings: settings, Regions: map[string]v1.LinodeSettings{"north": settings}}
	}
	f.must(f.save(inline(version("east", 1))))
	f.must(f.save(inline(version("west", 2))))
	f.undo()
	// A NodeBalancer of another region could send it nothing.
	for domain, want := range map[string]string{"": "1 [2] 1", "north": "1 [2] 2"} {
		if v := In(f.h.Current(), domain).Value(); fmt.Sprint(v.Image, " ", v.Tags, " ", v.NodeBalancers[0].ID) != want {
			t.Errorf("in %q: got %+v, want %s", domain, v, want)
		}
	}
}

func TestOnlyARegionsOwnInstanceMakesARevision(t *testing.T) {
	f, general := newFleet(t), v1.LinodeSettings{Image: "a", Tags: []string{"general"}}
	for i, c := range []struct {
		own       v1.LinodeSettings
		revisions int
		tag       string
	}{{v1.LinodeSettings{Tags: []string{}}, 1, ""}, {v1.LinodeSettings{Image: "a", Tags: []string{"own"}}, 1, "own"}, {v1.LinodeSettings{Image: "b"}, 2, "general"}} {
		f.must(f.save(inline(v1.Linode{LinodeSettings: general, Regions: map[string]v1.LinodeSettings{fmt.Sprint(i): c.own}})))
		if tags := In(f.h.Current(), fmt.Sprint(i)).Value().Tags; len(f.h.Revisions) != c.revisions || strings.Join(tags, ",") != c.tag {
			t.Errorf("%+v: %d revisions, and the tags %v", c.own, len(f.h.Revisions), tags)
		}
	}
}

func TestADiffHidesWhatMayBeSecret(t *testing.T) {
	for path, want := range map[string]string{"data.key": Hidden, "a.userData": Hidden, "a/last-applied-configuration": Hidden, "image": "new"} {
		if got := Diff("", map[string]string{}, map[string]string{path: "new"}); len(got) != 1 || got[0].New != want || got[0].Old != "" {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}
