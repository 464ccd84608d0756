// Package memberfile turns a fleet's members into the content of a discovery file.
//
// A template is a program that an operator wrote, so its time and memory are
// bounded, and it may not print an address that a member lacks.
package memberfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"text/template"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// Parse reads a template. A misspelt field is an error when it runs, not "<no value>" in a config file.
func Parse(source string) (*template.Template, error) {
	return template.New("discovery").Option("missingkey=error").Parse(source)
}

// File is the content of a discovery file.
type File struct {
	Data []byte
	// LeftOut says which members it lacks, and why.
	LeftOut string
}

// Render gives the members as JSON, or through a template if there is one. Members that
// lack what the template prints are left out, unless they are most of those that are ready.
func Render(ctx context.Context, source string, members []host.Member) (file File, err error) {
	if source == "" {
		data, err := json.MarshalIndent(append([]host.Member{}, members...), "", "  ")
		return File{Data: append(data, '\n')}, err
	}
	list := each.Map(members, memberOf)
	ready := each.Count(list, member.Ready)
	for {
		parsed, err := Parse(source) // Running it rewrites it.
		if err != nil {
			return File{}, err
		}
		file.Data, err = execute(ctx, parsed, list)
		printed, ok := errors.AsType[lackError](err)
		if !ok {
			return file, err
		}
		lacks := func(m member) bool { return m.lacks(printed.value) }
		why := fmt.Sprintf("the template prints %s, which %s not have", printed.value.what(), doOrDoes(each.Where(list, lacks)))
		if list = slices.DeleteFunc(list, lacks); len(list) == 0 || 2*each.Count(list, member.Ready) < ready {
			return File{}, errors.New(why + `; test for it with if, or print another in its place, as in {{or .addresses.vpc .addresses.private}}`)
		}
		file.LeftOut = cmp.Or(file.LeftOut, why)
	}
}

func doOrDoes(members []member) string {
	names := text.Names(each.Map(members, member.Name), 5)
	if len(members) == 1 {
		return names + " does"
	}
	return names + " do"
}

// A template names a field as the JSON does, or with Go's capitals.
type (
	member    map[string]any
	addresses map[string]any
)

// lacking is a value that a member does not have. Each kind has a type of its
// own, since it must test and compare as an empty string.
type lacking interface{ what() string }

// lackError is the error of printing one.
type lackError struct{ value lacking }

func (e lackError) Error() string { return "a member lacks " + e.value.what() }

type (
	noSlot    string
	noPublic  string
	noPrivate string
	noVPC     string
	noIPv6    string
)

func (noSlot) what() string    { return "a slot" }
func (noPublic) what() string  { return "a public address" }
func (noPrivate) what() string { return "a private address" }
func (noVPC) what() string     { return "a VPC address" }
func (noIPv6) what() string    { return "an IPv6 address" }

func valueOr(value string, none lacking) any {
	if value == "" {
		return none
	}
	return value
}

func memberOf(m host.Member) member {
	a := m.Addresses
	return member{
		"name": m.Name, "slot": valueOr(m.Slot, noSlot("")), "region": m.Region, "ready": m.Ready,
		"addresses": addresses{
			"public": valueOr(a.Public, noPublic("")), "private": valueOr(a.Private, noPrivate("")), "vpc": valueOr(a.VPC, noVPC("")), "ipv6": valueOr(a.IPv6, noIPv6("")),
		},
	}
}

func (m member) lacks(what lacking) bool {
	return m.Slot() == any(what) || slices.Contains(slices.Collect(maps.Values(m.Addresses())), any(what))
}

func (m member) Name() string         { return m["name"].(string) }
func (m member) Slot() any            { return m["slot"] }
func (m member) Region() string       { return m["region"].(string) }
func (m member) Ready() bool          { return m["ready"].(bool) }
func (m member) Addresses() addresses { return m["addresses"].(addresses) }
func (a addresses) Public() any       { return a["public"] }
func (a addresses) Private() any      { return a["private"] }
func (a addresses) VPC() any          { return a["vpc"] }
func (a addresses) IPv6() any         { return a["ipv6"] }
