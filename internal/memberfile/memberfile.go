// Package memberfile turns a fleet's members into the content of a discovery file.
package memberfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"text/template"

	"github.com/skein-fleet/skein/pkg/api/host"
)

const maxBytes = 16 << 20

var errTooLarge = errors.New("the file would be larger than 16 MiB")

// Parse reads a template. A misspelt field is an error when it runs, not "<no value>" in a config file.
func Parse(text string) (*template.Template, error) {
	return template.New("discovery").Option("missingkey=error").Parse(text)
}

// Render gives the members as JSON, or through a template if there is one.
func Render(text string, members []host.Member) ([]byte, error) {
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
			"addresses": addresses{"public": a.Public, "private": a.Private, "vpc": a.VPC, "ipv6": a.IPv6},
		}
	}
	var out bounded
	err = parsed.Execute(&out, list)
	return out.buffer.Bytes(), err
}

// A template names a field as the JSON does, or with Go's capitals.
type (
	member    map[string]any
	addresses map[string]string
)

func (m member) Name() string         { return m["name"].(string) }
func (m member) Slot() string         { return m["slot"].(string) }
func (m member) Region() string       { return m["region"].(string) }
func (m member) Ready() bool          { return m["ready"].(bool) }
func (m member) Addresses() addresses { return m["addresses"].(addresses) }
func (a addresses) Public() string    { return a["public"] }
func (a addresses) Private() string   { return a["private"] }
func (a addresses) VPC() string       { return a["vpc"] }
func (a addresses) IPv6() string      { return a["ipv6"] }

type bounded struct{ buffer bytes.Buffer }

func (b *bounded) Write(p []byte) (int, error) {
	if b.buffer.Len()+len(p) > maxBytes {
		return 0, errTooLarge
	}
	return b.buffer.Write(p)
}
