// Package memberfile turns a fleet's members into the content of a discovery file.
//
// A template is a program that an operator wrote, so its time and memory are
// bounded, and it may not print an address that a member lacks.
package memberfile

import (
	"context"
	"encoding/json"
	"text/template"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// Parse reads a template. A misspelt field is an error when it runs, not "<no value>" in a config file.
func Parse(text string) (*template.Template, error) {
	return template.New("discovery").Option("missingkey=error").Parse(text)
}

// Render gives the members as JSON, or through a template if there is one.
func Render(ctx context.Context, text string, members []host.Member) ([]byte, error) {
	if text == "" {
		data, err := json.MarshalIndent(append([]host.Member{}, members...), "", "  ")
		return append(data, '\n'), err
	}
	parsed, err := Parse(text)
	if err != nil {
		return nil, err
	}
	list := make([]member, len(members))
	for i, m := range members {
		a := m.Addresses
		list[i] = member{
			"name": m.Name, "slot": m.Slot, "region": m.Region, "ready": m.Ready,
			"addresses": addresses{"public": address(a.Public), "private": address(a.Private), "vpc": address(a.VPC), "ipv6": address(a.IPv6)},
		}
	}
	return execute(ctx, parsed, list)
}

// A template names a field as the JSON does, or with Go's capitals.
type (
	member    map[string]any
	addresses map[string]any
	// lacking is an address that a member does not have. It tests and compares as an empty string.
	lacking string
)

func address(text string) any {
	if text == "" {
		return lacking("")
	}
	return text
}

func (m member) Name() string         { return m["name"].(string) }
func (m member) Slot() string         { return m["slot"].(string) }
func (m member) Region() string       { return m["region"].(string) }
func (m member) Ready() bool          { return m["ready"].(bool) }
func (m member) Addresses() addresses { return m["addresses"].(addresses) }
func (a addresses) Public() any       { return a["public"] }
func (a addresses) Private() any      { return a["private"] }
func (a addresses) VPC() any          { return a["vpc"] }
func (a addresses) IPv6() any         { return a["ipv6"] }
