package command

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// output is the value of -o.
type output struct {
	value string
	path  *jsonpath.JSONPath
}

// outputFlag is -o on one command, which has its own formats.
type outputFlag struct {
	choice
	into *output
}

const jsonPathFormat = "jsonpath=TEMPLATE"

func (f *outputFlag) Set(value string) (err error) {
	if name, template, _ := strings.Cut(value, "="); name == "jsonpath" && slices.Contains(f.allowed, jsonPathFormat) {
		f.into.path, err = parseJSONPath(template)
		f.into.value = name
		return err
	}
	err = f.choice.Set(value)
	f.into.value = f.value
	return err
}

// reading adds -o, with more formats than the usual ones if any are given.
func (a *app) reading(cmd *cobra.Command, more ...string) *cobra.Command {
	flag := &outputFlag{choice{allowed: append([]string{"json", "yaml", "wide"}, more...)}, &a.output}
	cmd.Flags().VarP(flag, "output", "o", "output format")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(flag.allowed, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// parseJSONPath reads kubectl's JSONPath. A lone path needs no braces.
func parseJSONPath(template string) (*jsonpath.JSONPath, error) {
	if template == "" {
		return nil, errors.New("give a template, as in jsonpath='{.status.readyReplicas}'")
	}
	if !strings.Contains(template, "{") {
		template = "{." + strings.TrimPrefix(template, ".") + "}"
	}
	path := jsonpath.New("jsonpath").AllowMissingKeys(true)
	return path, path.Parse(template)
}

func evaluate[T any](path *jsonpath.JSONPath, value T) ([]byte, error) {
	data, err := kjson.Marshal(value)
	if err != nil {
		return nil, err
	}
	var tree map[string]any
	if err := kjson.Unmarshal(data, &tree); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := path.Execute(&out, tree); err != nil {
		return nil, fmt.Errorf("jsonpath: %.300s; see the fields with -o json", err.Error())
	}
	return out.Bytes(), nil
}

// names gives a line to an object, or to each one of a list.
func names(value any) (lines []byte) {
	list, _ := value.(v1.List[v1.Object])
	if o, ok := value.(v1.Object); ok {
		list.Items = []v1.Object{o}
	}
	for _, o := range list.Items {
		lines = fmt.Appendln(lines, v1.RefOf(o))
	}
	return lines
}
