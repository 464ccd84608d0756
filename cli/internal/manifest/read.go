package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/schema"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const stdinName = "stdin"

type reader struct {
	set      Set
	problems Problems
	seen     map[v1.Ref]*Document
	// The totals count against the limits of one apply. Aliases make output larger than input.
	input, output, objects int
	overLimit              bool
	overrides              []Override
	// reached says of each override whether some object has its path.
	reached []bool
	vars    *Variables
}

func newReader(vars *Variables) *reader { return &reader{seen: map[v1.Ref]*Document{}, vars: vars} }

// Options changes what the files say.
type Options struct {
	Overrides []Override
	// Variables is nil if none were given, and then no text is replaced.
	Variables *Variables
}

// Read reads files, folders, and "-" for stdin. Its error is of type Problems.
func Read(paths []string, stdin io.Reader, options Options) (*Set, error) {
	r := newReader(options.Variables)
	r.overrides, r.reached = options.Overrides, make([]bool, len(options.Overrides))
	for _, path := range paths {
		if path == "-" {
			r.stream(stdinName, stdin)
			continue
		}
		files, err := r.expand(path)
		if err != nil {
			r.fail(path, err)
		}
		for _, file := range files {
			r.file(file)
		}
	}
	for _, d := range r.set.Documents {
		for _, folder := range d.Folders() {
			if info, err := os.Stat(folder.Dir); err != nil || !info.IsDir() {
				r.problems = append(r.problems, d.Problem(folder.Field, folder.Dir+" is not a folder; the path is relative to the manifest"))
			}
		}
	}
	if len(r.problems) == 0 && len(r.set.Documents) == 0 {
		r.fail(strings.Join(paths, ", "), errors.New("no objects found; in a folder, manifests end in .yaml, .yml or .json"))
	}
	for i, o := range r.overrides {
		if !r.reached[i] && len(r.set.Documents) == r.objects && r.objects > 0 {
			r.problems = append(r.problems, o.problem(o.unmatched(r.set.Documents)))
		}
	}
	if len(r.problems) > 0 {
		slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
		return nil, r.problems
	}
	r.set.Warnings = append(r.set.Warnings, r.vars.unused()...)
	return &r.set, nil
}

func (r *reader) fail(file string, err error) { r.problems = append(r.problems, problemIn(file, err)) }

func problemIn(file string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		file, err = pathErr.Path, pathErr.Err
	}
	problem, ok := errors.AsType[Problem](err)
	if !ok {
		problem.Message = err.Error()
	}
	problem.File = file
	return problem
}

func (r *reader) exceed(file, limit string) {
	r.fail(file, fmt.Errorf("one apply takes at most %s; split it", limit))
	r.overLimit = true
}

func (r *reader) file(name string) {
	f, err := os.Open(name)
	if err != nil {
		r.fail(name, err)
		return
	}
	defer f.Close()
	r.stream(name, f)
}

func (r *reader) stream(name string, in io.Reader) {
	if r.overLimit {
		return
	}
	data, err := io.ReadAll(io.LimitReader(in, v1.MaxApplyBytes+1))
	if r.input += len(data); r.input > v1.MaxApplyBytes {
		r.exceed(name, "16 MiB")
		return
	}
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		r.fail(name, err)
		return
	}
	for start, source := range split(data) {
		roots, problem := r.vars.parse(source)
		for _, root := range roots {
			shift(root, start)
			if r.document(name, root); r.overLimit {
				return
			}
		}
		if problem != nil {
			problem.Line += start
			r.fail(name, *problem)
			r.count(name)
		}
		if r.overLimit {
			return
		}
	}
}

func (r *reader) count(file string) {
	if r.objects++; r.objects > v1.MaxApplyObjects {
		r.exceed(file, "5,000 objects")
	} else if r.output > v1.MaxApplyBytes {
		r.exceed(file, "16 MiB")
	}
}

// document takes one object, a List, or what `skein get -o yaml` prints.
func (r *reader) document(file string, root *yaml.Node) {
	items := []*yaml.Node{root}
	if root.Kind == yaml.SequenceNode {
		items = root.Content
	} else if list, kind := member(root, "items"), member(root, "kind"); list != nil && (kind == nil || strings.HasSuffix(kind.Value, "List")) {
		if list.Kind == yaml.SequenceNode || list.Tag == "!!null" {
			items = list.Content
		}
	}
	for _, item := range items {
		if r.count(file); r.overLimit {
			return
		}
		r.object(file, item)
	}
}

func member(n *yaml.Node, key string) *yaml.Node {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return n.Content[i+1]
		}
	}
	return nil
}

func (r *reader) object(file string, n *yaml.Node) {
	n, origins := r.override(n)
	c := &converter{lines: map[string]int{"": n.Line}, unreplaced: map[string]bool{}, vars: r.vars}
	var root *schema.Field
	if r.vars != nil { // Only variables need the schema, which is slow to load.
		root = schema.Of(textAt(n, "kind"))
	}
	err := c.value(n, root, "", 1)
	r.output += max(len(c.out), c.steps)
	if err != nil {
		r.fail(file, err)
		return
	}
	for _, problem := range c.unfilled {
		r.fail(file, problem)
	}
	d := &Document{File: file, JSON: c.out, lines: c.lines, origins: origins}
	object, warnings, errs := kinds.Read(d.JSON)
	if len(c.unfilled) > 0 {
		errs = nil // They would be about the gaps.
	}
	for _, err := range errs {
		message := err.Detail
		if c.unreplaced[dotted.Replace(err.Field)] && !strings.HasSuffix(message, validation.VariableHint) {
			message += "; or " + validation.VariableHint
		}
		if err.Type == field.ErrorTypeRequired {
			message = "missing; " + message
		}
		r.problems = append(r.problems, d.Problem(err.Field, message))
	}
	if object == nil {
		return
	}
	d.Object = object
	ref := v1.RefOf(object)
	if !kinds.Of(ref.Kind).Declared {
		r.problems = append(r.problems, d.Problem("kind", "Skein makes each "+ref.Kind+" itself, so one cannot be applied"))
	}
	if first := r.seen[ref]; first != nil && ref.Name != "" {
		r.problems = append(r.problems, d.Problem("metadata.name", fmt.Sprintf("%s is already declared at %s:%d; keep only one", ref, first.File, first.lines[""])))
	} else {
		r.seen[ref] = d
	}
	r.set.Documents = append(r.set.Documents, d)
	r.set.Warnings = append(r.set.Warnings, warnings...)
	if p := c.forgotten; p != nil {
		p.File = file
		r.set.Warnings = append(r.set.Warnings, p.Error())
	}
}
