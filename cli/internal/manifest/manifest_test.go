package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const clean = `apiVersion: skein.dev/v1
kind: MachineSet
metadata:
  name: web
  labels: {role: web}
spec:
  replicas: 3
  template:
    metadata:
      labels: {role: web}
    spec:
      providerSpec:
        value:
          region: us-ord
          type: g6-nanode-1
          image: linode/debian12
          userData: |
            #!/bin/sh
            ---
            echo é
`

func read(source string) (*Set, error) {
	return Read([]string{"-"}, strings.NewReader(source), Options{})
}

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

func TestFilesAsPeopleSaveThemReadLikeACleanOne(t *testing.T) {
	base, err := read(clean)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := json.Marshal(base.Documents[0].Object)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edit("\n", "\r\n"))
	tabbed, _ := json.MarshalIndent(base.Documents[0].Object, "", "\t")
	listed, _ := yaml.Marshal(v1.List[v1.Object]{TypeMeta: v1.TypeOf("MachineSetList"), Items: []v1.Object{base.Documents[0].Object}})
	for name, source := range map[string]string{
		"CRLF":            edit("\n", "\r\n"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16,
		"empty documents": "# a comment\n---\n---\n" + clean + "...\n--- # nothing\n",
		"directive":       "%YAML 1.1\n---\n" + clean,
		"anchor":          edit("web\n  labels: {", "web\n  labels: &l {", "      labels: {role: web}", "      labels: *l"),
		"merge":           edit("region: us-ord", "<<: [{region: us-ord, type: other}, {region: other}]"),
		"former spelling": edit("providerSpec", "providerConfig"),
		"JSON":            strings.ReplaceAll(string(tabbed), "/", `\/`),
		"JSON items":      `{"items": [` + string(want) + "]}",
		"list output":     string(listed),
	} {
		set, err := read(source)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, _ := json.Marshal(set.Documents[0].Object); len(set.Documents) != 1 || !bytes.Equal(got, want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func bomb(entry string) string {
	source := "a0: &a0 {x: y}\n"
	for i := 1; i < 12; i++ {
		aliases := strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9)
		source += fmt.Sprintf("a%d: &a%[1]d "+entry+"\n", i, aliases)
	}
	return source
}

func TestBadInputNamesItsPlaceAndCause(t *testing.T) {
	for _, c := range [][2]string{
		{edit("  replicas", "\treplicas"), "stdin:7: this line is indented with a tab"},
		{edit("  replicas: 3", "  replicas: 3\n  replicas: 4"), "stdin:8: spec.replicas: repeated key"},
		{edit("replicas: 3", "replicas: 010"), "stdin:7: spec.replicas: must be a whole number"},
		{edit("providerSpec", "providerConfig", "g6-nanode-1", "a b"), "stdin:15: spec.template.spec.providerConfig.value.type"},
		{edit("name: web", "name: *hunter2"), "stdin:4: this alias has no anchor"},
		{edit("é", "\xe9"), "stdin:20: the file is not UTF-8"},
		{clean + "---\n" + clean, "stdin:25: metadata.name: machineset/web is already declared at stdin:1"},
		{"{\"kind\": \"Secret\",\n\"apiVersion\": \"skein.dev/v1\",\n\"metadata\": {\"name\": 1}}", "stdin:3: metadata.name: must be text"},
		{"{\"a\": 1,\n\"b\": 2,\n}", "stdin:3: not valid JSON"},
		{edit("kind: ", "kind:\u00a0"), "stdin:2: this line has a no-break space"},
		{"```yaml\n" + clean + "```\n", "stdin:1: this line is a Markdown code fence"},
		{"items:\n- a: [" + strings.Repeat("a,", maxValues) + "]", "stdin:2: the object has more than 150,000"},
		{"# nothing\n", "no objects found"},
		{"a: &a [*a]", "refers to itself"},
		{"a: &a {<<: *a}", "refers to itself"},
		{"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "100 deep"},
		{strings.Repeat(`{"a":`, 200), "100 deep"},
		{bomb("[%[2]s]"), "aliases expand"},
		{bomb("{<<: [%[2]s]}"), "aliases expand"},
		{"a: " + strings.Repeat("x", 3<<20), "1 MiB"},
		{strings.Repeat("#", v1.MaxApplyBytes+1), "16 MiB"},
		{"items: [" + strings.Repeat("{},", v1.MaxApplyObjects+1) + "]", "5,000 objects"},
	} {
		if _, err := read(c[0]); err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %.300v", c[1], err)
		}
	}
}

func TestAServersRefusalIsTracedToItsLine(t *testing.T) {
	set, err := read(edit("name: web", "name: a") + "---\n" + clean)
	if err != nil {
		t.Fatal(err)
	}
	at := field.NewPath("items").Index(1).Child("spec", "template", "spec", "providerSpec", "value", "region")
	got := set.Locate(&apierrors.StatusError{ErrStatus: metav1.Status{Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: at.String(), Message: "unknown region"}}}}})
	if want := `stdin:35: spec.template.spec.providerSpec.value.region: unknown region`; got.Error() != want {
		t.Errorf("got %v", got)
	}
}

func TestAFolderLeavesOutBundlesAndHiddenFiles(t *testing.T) {
	bundle := "apiVersion: skein.dev/v1\nkind: ConfigBundle\nmetadata: {name: %s}\nspec: {engine: ansible, path: %s}\n"
	dir := t.TempDir()
	for name, content := range map[string]string{
		"a-code/site.yml":  "- hosts: all\n",
		"z/bundle.yaml":    fmt.Sprintf(bundle, "apart", "../a-code"),
		"both/bundle.yaml": fmt.Sprintf(bundle, "together", "."),
		"both/site.yml":    "- hosts: all\n",
		"both/web.yml":     clean,
		".github/ci.yml":   "on: push\n",
		"README.md":        "# Fleet\n",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	if set, err := Read([]string{dir}, nil, Options{}); err != nil || len(set.Documents) != 3 {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestTheExamplesAreValid(t *testing.T) {
	for _, r := range v1.Resources() {
		if !r.Declared {
			continue
		}
		set, err := Read([]string{"../../../examples/" + strings.ToLower(r.Kind) + ".yaml"}, nil, Options{})
		if err != nil || v1.RefOf(set.Documents[0].Object).Kind != r.Kind {
			t.Errorf("%s: %v", r.Kind, err)
		}
	}
}

// Whatever is accepted must be accepted by the server, as sent and as stored.
func FuzzRead(f *testing.F) {
	asJSON, _ := yaml.YAMLToJSON([]byte(clean))
	for _, seed := range []string{clean, string(asJSON), "items:\n- &a {kind: Secret, data: {a: YQ==}}\n- {<<: *a}\n---\n[", "\xff\xfea\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		set, err := read(source)
		if err != nil {
			if problems, ok := errors.AsType[Problems](err); !ok || len(problems) == 0 {
				t.Fatalf("an error without a place: %v", err)
			}
			return
		}
		for _, d := range set.Documents {
			stored, _ := json.Marshal(d.Object)
			for _, data := range [][]byte{d.JSON, stored} {
				if _, _, errs := kinds.Read(data); len(errs) > 0 {
					t.Fatalf("%s: %v", data, errs)
				}
			}
		}
	})
}
