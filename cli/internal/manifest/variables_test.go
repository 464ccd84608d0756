package manifest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readWith(t *testing.T, source string, args ...string) (*Set, error) {
	t.Helper()
	vars, err := ReadVariables(nil, args)
	if err != nil {
		t.Fatal(err)
	}
	return Read([]string{"-"}, strings.NewReader(source), Options{Variables: vars})
}

func TestAVariableTakesItsFieldsType(t *testing.T) {
	const odd = "50% of $HOME, \"a\" 'b' \\\n- x: ${{ n }} $${{ #"
	quoted, _ := json.Marshal(odd)
	set, err := readWith(t, `
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web-${{ env }}, annotations: {a: &a "${{n}}", b: ${{ odd }}, c: "$${{ n }}"}}
spec:
  replicas: *a
  paused: ${{ on }}
  progressDeadline: ${{ n }}0m
  strategy: {rollingUpdate: {maxSurge: ${{ share }}, maxUnavailable: ${{ n }}}}
  template:
    spec:
      providerConfig: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12, firewallID: ${{ n }}}}
      readiness: [{name: up, exec: [check, ${{ n }}, ${{ on }}, ${{ version }}, ${{ none }}]}]
`, "env=staging", "n=2", "on=true", "share=25%", "version=1.10", "none=", "odd="+odd)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"name":"web-staging"`, `"a":"2"`, `"b":` + string(quoted), `"c":"${{ n }}"`, `"replicas":2`, `"paused":true`, `"progressDeadline":"20m"`,
		`"maxSurge":"25%","maxUnavailable":2`, `"firewallID":2`, `["check","2","true","1.10",""]`,
	} {
		if got := string(set.Documents[0].JSON); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
}

func TestWithoutVariablesNoTextChanges(t *testing.T) {
	const line = "echo ${{ a }} $${{ b }} ${{"
	set, err := read(edit("echo é", line))
	if err != nil || !strings.Contains(string(set.Documents[0].JSON), line) {
		t.Fatalf("got %v, %v", set, err)
	}
	if got := strings.Join(set.Warnings, "\n"); !strings.Contains(got, "${{ a }} stays as text") {
		t.Errorf("a forgotten --var gives the warnings %q", got)
	}
}

func TestMistakesWithVariables(t *testing.T) {
	const hint = "give the variable's value to skein with --var"
	for _, c := range []struct{ old, written, given, want string }{
		{"replicas: 3", "replicas: ${{ cuont }}", "count=1", `stdin:7: spec.replicas: the variable cuont has no value; add --var cuont=VALUE, or put it in a --var-file; did you mean "count"?`},
		{"replicas: 3", "replicas: ${{ n }}", "n=hunter2", "stdin:7: spec.replicas: the value must be a whole number; correct what is given for ${{ n }}"},
		{"echo é", "echo ${{ a }} ${{ b }}", "n=1", "the variables a, b have no value"},
		{"echo é", "echo ${{ a || b }}", "n=1", "starts no variable here"},
		{"echo é", strings.Repeat("${{ n }}", 9000), "n=" + strings.Repeat("x", 1<<20), "over the limit of 1 MiB"},
		{"{role: web}", "${{ n }}", "n={a: hunter2}", "never a list or an object"},
		{"{role: web}", "{${{ n }}: web}", "n=role", "stdin:5: metadata.labels: a variable can stand only in a value"},
		{"name: web", "name: web-${{ env }}", "", `stdin:4: metadata.name: "web-${{ env }}" holds a variable that was not replaced; ` + hint},
		{"linode/debian12", "${{image}}", "", hint},
		{"replicas: 3", "replicas: ${{ n }}", "", hint},
		{"{role: web}", "{role: ${{ n }}}", "", "stdin:5: YAML cannot read the ${{ here; " + hint},
	} {
		var args []string
		if c.given != "" {
			args = []string{c.given}
		}
		_, err := readWith(t, edit(c.old, c.written), args...)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40s: got %v, want %q", c.written, err, c.want)
		}
	}
}

func TestFilesOfVariables(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.yaml", "# note\nv: 1.10\n", "1.10"},
		{"a.YML", "\ufeffv: |\r\n  010\r\n  no\r\n", "010\nno\n"},
		{"a.json", `{"v": 1.10}`, "1.10"},
		{"staging", "export v='$1'\n", "$1"},
		{"a.yaml", "v:\n", "a.yaml:1: v has no value"},
		{"a.yaml", "v: [hunter2]\n", "a.yaml:1: v must be one plain value"},
		{"a.yaml", "v: !hunter2\n", "a.yaml:1: v starts with !"},
		{"a.yaml", "v: 1\nv: hunter2\n", "a.yaml:2: v is already given on line 1"},
		{"a.yaml", "v=hunter2\n", "a.yaml:1: write each variable as name: value"},
		{"a.env", "\nv: hunter2\n", "a.env:2: this line is not NAME=VALUE"},
	} {
		file := filepath.Join(t.TempDir(), c.name)
		if err := os.WriteFile(file, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		vars, err := ReadVariables([]string{file}, nil)
		if err == nil && vars.values["v"] != c.want || err != nil && (!strings.Contains(err.Error(), "/"+c.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %v, %v, want %q", c.content, vars, err, c.want)
		}
	}
}
