package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const stored = `{"apiVersion":"skein.dev/v1","kind":"MachineDeployment","metadata":{"name":"web","labels":{"a":"b"}},"spec":{"replicas":2,
	"template":{"spec":{"providerSpec":{"value":{"region":"us-ord","type":"g6-nanode-1","image":"linode/debian12","tags":["web"]}}}}}}`

// patchRoute takes a patch from the wire to a valid object, as the route does.
func patchRoute(kind types.PatchType, patch string) (o v1.Object, allocated uint64, err error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	defer func() {
		runtime.ReadMemStats(&after)
		allocated = after.TotalAlloc - before.TotalAlloc
	}()
	r := &request{Request: httptest.NewRequest(http.MethodPatch, "/", strings.NewReader(patch)), w: httptest.NewRecorder(), user: &state.User{}, view: state.NewStore().View(), behind: func() []string { return nil }}
	r.Header.Set("Content-Type", string(kind))
	if err := r.readBody(route{}); err != nil {
		return nil, 0, err
	}
	data, err := patched(r, json.RawMessage(stored))
	if err != nil {
		return nil, 0, err
	}
	o, err = readObject(r, v1.Ref{Kind: v1.KindMachineDeployment, Name: "web"}, data)
	return o, 0, err
}

func nested(depth int, inner string) string {
	return strings.Repeat(`{"a":`, depth) + inner + strings.Repeat("}", depth)
}

func many(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, ",")
}

func TestCostlyPatchesAreRefusedCheaply(t *testing.T) {
	const merge, operations = types.MergePatchType, types.JSONPatchType
	for name, c := range map[string]struct {
		kind        types.PatchType
		patch, want string
	}{
		"deep":            {merge, nested(9000, "1"), "nested more than 16"},
		"deep and long":   {merge, nested(16, `"`+strings.Repeat("x", 1000<<10)+`"`), "unknown field"},
		"deep and wide":   {merge, nested(14, "{"+many(9900, `"k#":{}`)+"}"), ""},
		"many labels":     {merge, `{"metadata":{"labels":{` + many(19_900, `"k#":"!"`) + `}}}`, ""},
		"many values":     {merge, `{"a":[` + many(20_000, "0") + `]}`, "JSON values"},
		"many operations": {operations, "[" + many(1001, `{"op":"add","path":"/a","value":1}`) + "]", "the most is 1000"},
		"doubling":        {operations, "[" + many(14, `{"op":"copy","from":"/spec","path":"/spec/c#"}`) + "]", "cannot be applied"},
		"deepening":       {operations, "[" + many(20, `{"op":"copy","from":"/spec","path":"/spec/a"}`) + "]", "nested more than 16"},
		"long list":       {operations, `[{"op":"add","path":"/a","value":[` + many(10_000, "0") + `]},` + many(999, `{"op":"add","path":"/a/0","value":1}`) + "]", "split it"},
	} {
		_, allocated, err := patchRoute(c.kind, c.patch)
		if err == nil || !strings.Contains(err.Error(), c.want) || allocated > mostAllocated {
			t.Errorf("%s: allocated %d MiB, and got %.300v; want %q", name, allocated>>20, err, c.want)
		}
	}
}

func TestOrdinaryPatchesApply(t *testing.T) {
	for kind, patch := range map[types.PatchType]string{
		types.MergePatchType: `{"metadata":{"labels":null},"spec":{"replicas":5}}`,
		types.JSONPatchType:  `[{"op":"test","path":"/spec/replicas","value":2},{"op":"replace","path":"/spec/replicas","value":5},{"op":"remove","path":"/metadata/labels/a"}]`,
	} {
		o, _, err := patchRoute(kind, patch)
		if err != nil || *o.(v1.Owner).SetSpec().Replicas != 5 || len(o.GetLabels()) != 0 {
			t.Errorf("%s: got %v, %v", kind, o, err)
		}
	}
}

func FuzzPatch(f *testing.F) {
	f.Add(`{"spec":{"replicas":3,"template":{"metadata":{"labels":{"a":null}}}}}`)
	f.Add(`[{"op":"copy","from":"/spec","path":"/spec/template"},{"op":"move","from":"/metadata/labels","path":"/metadata/annotations"}]`)
	f.Add(`[{"op":"add","path":"/a","value":null},{"op":"test","path":"/a/b","value":[null]},{"op":"replace","path":"","value":null}]`)
	f.Fuzz(func(t *testing.T, patch string) {
		for _, kind := range []types.PatchType{types.MergePatchType, types.JSONPatchType} {
			_, allocated, err := patchRoute(kind, patch)
			if allocated > mostAllocated || err != nil && statusOf(err).Code/100 != 4 {
				t.Errorf("%s: allocated %d MiB, and got %v", kind, allocated>>20, err)
			}
		}
	})
}
