package memberfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
	"time"
)

const (
	maxTime = 5 * time.Second
	// maxFile bounds the output, maxValue one text that a function builds, and maxBuilt all such texts.
	maxFile, maxValue, maxBuilt = 16 << 20, 4 << 20, 64 << 20
	// maxDepth bounds the stack. It counts the blocks around each call of a template that is under way.
	maxDepth = 5000
)

// ErrTooSlow is the error of a template that ran out of time.
var ErrTooSlow = errors.New("the template did not end within 5 s; look for a range over a large number, or many ranges inside each other")

var (
	errTooLarge = errors.New("the file would be larger than 16 MiB")
	errTooMuch  = errors.New("the template builds too much text, over 4 MiB in one value or 64 MiB in all; print each piece instead of collecting it in a variable")
	errTooDeep  = errors.New("the template calls itself too deeply")
	errNothing  = errors.New("it prints nothing here; check the name that index is given")
)

// run is one execution of a template. text/template has no limits of its own, so
// the template is rewritten to call back here wherever it can repeat or allocate.
type run struct {
	ended        func() error
	out          bytes.Buffer
	built, depth int
}

func execute(ctx context.Context, t *template.Template, data any) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, ErrTooSlow)
	defer cancel()
	r := &run{ended: func() error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return nil
	}}
	for _, defined := range t.Templates() {
		rewrite(defined.Tree, defined.Root, 1)
	}
	err := t.Funcs(template.FuncMap{
		"print": r.metered(fmt.Sprint), "println": r.metered(fmt.Sprintln), "printf": r.printf,
		"html": r.metered(template.HTMLEscaper), "js": r.metered(template.JSEscaper), "urlquery": r.metered(template.URLQueryEscaper),
		"descend": r.descend, "output": output,
	}).Execute(r, data)
	// Where a limit was reached is chance, and would make each try's message differ.
	for _, limit := range []error{ErrTooSlow, errTooMuch, errTooDeep} {
		if errors.Is(err, limit) {
			return nil, limit
		}
	}
	return r.out.Bytes(), err
}

// rewrite starts each block with an empty text, whose writing checks the time,
// counts the depth around each call, and passes what is printed through output.
func rewrite(tree *parse.Tree, block *parse.ListNode, depth int) {
	if block == nil {
		return
	}
	nodes := []parse.Node{&parse.TextNode{NodeType: parse.NodeText}}
	for _, node := range block.Nodes {
		call := func(name string, args ...parse.Node) *parse.CommandNode {
			function := parse.NewIdentifier(name).SetTree(tree).SetPos(node.Position())
			return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: node.Position(), Args: append([]parse.Node{function}, args...)}
		}
		descend := func(by int) parse.Node {
			number := &parse.NumberNode{NodeType: parse.NodeNumber, IsInt: true, Int64: int64(by), Text: strconv.Itoa(by)}
			return &parse.ActionNode{NodeType: parse.NodeAction, Pipe: &parse.PipeNode{NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{call("descend", number)}}}
		}
		var branch parse.BranchNode
		switch n := node.(type) {
		case *parse.TemplateNode:
			nodes = append(nodes, descend(depth), node, descend(-depth))
			continue
		case *parse.ActionNode:
			if len(n.Pipe.Decl) == 0 {
				n.Pipe.Cmds = append(n.Pipe.Cmds, call("output"))
			}
		case *parse.IfNode:
			branch = n.BranchNode
		case *parse.RangeNode:
			branch = n.BranchNode
		case *parse.WithNode:
			branch = n.BranchNode
		}
		rewrite(tree, branch.List, depth+1)
		rewrite(tree, branch.ElseList, depth+1)
		nodes = append(nodes, node)
	}
	block.Nodes = nodes
}

func (r *run) Write(p []byte) (int, error) {
	if err := r.ended(); err != nil {
		return 0, err
	}
	if r.out.Len()+len(p) > maxFile {
		return 0, errTooLarge
	}
	return r.out.Write(p)
}

func (r *run) descend(by int) (string, error) {
	if r.depth += by; r.depth > maxDepth {
		return "", errTooDeep
	}
	return "", nil
}

// printable refuses what a member lacks, and what index gives for a misspelt name.
func printable(values ...any) error {
	for _, value := range values {
		if none, is := value.(lacking); is {
			return lackError{none}
		} else if value == nil {
			return errNothing
		}
	}
	return nil
}

func output(value any) (any, error) { return value, printable(value) }

// build makes a text from args, unless its likely size is too much. Escaping can make it six times that.
func (r *run) build(size int, args []any, text func() string) (string, error) {
	if err := printable(args...); err != nil {
		return "", err
	} else if size > maxValue || r.built > maxBuilt {
		return "", errTooMuch
	}
	made := text()
	r.built += len(made)
	return made, r.ended()
}

func sizeOf(value any) int {
	if text, ok := value.(string); ok {
		return len(text)
	}
	return len(fmt.Sprint(value))
}

func (r *run) metered(join func(...any) string) func(...any) (string, error) {
	return func(args ...any) (string, error) {
		size := 0
		for i := 0; i < len(args) && size <= maxValue; i++ {
			size += sizeOf(args[i])
		}
		return r.build(size, args, func() string { return join(args...) })
	}
}

var (
	directive = regexp.MustCompile(`%[^%a-zA-Z]*`)
	number    = regexp.MustCompile(`[0-9]+`)
)

// printf allows for a format that pads its arguments, or uses one many times.
func (r *run) printf(format string, args ...any) (string, error) {
	// A width applies to each value within a list or a map.
	size, largest, values, star := len(format), 0, 1, 0
	for i := 0; i < len(args) && size <= maxValue; i++ {
		n := sizeOf(args[i])
		size, largest = size+n, max(largest, n)
		switch arg := args[i].(type) {
		case []member, member, addresses:
			values = max(values, n)
		case int:
			star = max(star, min(arg, maxValue), -max(arg, -maxValue))
		}
	}
	for rest := format; size <= maxValue; {
		at := directive.FindStringIndex(rest)
		if at == nil {
			break
		}
		flags := rest[at[0]:at[1]]
		if rest = rest[at[1]:]; strings.Contains(flags, "[") {
			size += largest
		}
		size += strings.Count(flags, "*") * star * values
		for _, digits := range number.FindAllString(flags, 8) {
			width, _ := strconv.Atoi(digits) // Too many digits give the largest int.
			size += min(width, maxValue) * values
		}
	}
	return r.build(size, args, func() string { return fmt.Sprintf(format, args...) })
}
