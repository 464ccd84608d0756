package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/skein-fleet/skein/internal/text"
)

// Field describes a kind, or a place in one.
type Field struct {
	// Type is object, array, string, integer, number or boolean. It is empty for an integer or a string.
	Type        string   `json:"type"`
	Description string   `json:"description"`
	Enum        []string `json:"enum"`
	Required    []string `json:"required"`
	// Properties are an object's fields, Values a map's values, and Items a list's.
	Properties map[string]*Field `json:"properties"`
	Values     *Field            `json:"additionalProperties"`
	Items      *Field            `json:"items"`

	Ref   string   `json:"$ref"`
	AllOf []*Field `json:"allOf"`
}

// definitions is parsed on first use, which most commands never come to.
var definitions = sync.OnceValue(func() map[string]*Field {
	var doc struct {
		Components struct {
			Schemas map[string]*Field `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal([]byte(document), &doc); err != nil {
		panic(fmt.Sprintf("the built-in schema: %v", err))
	}
	for _, f := range doc.Components.Schemas {
		f.link(doc.Components.Schemas)
	}
	return doc.Components.Schemas
})

// link gives each field that refers to a definition that definition's content.
func (f *Field) link(defs map[string]*Field) {
	if f == nil {
		return
	}
	if len(f.AllOf) == 1 {
		f.Ref = f.AllOf[0].Ref
	}
	if def := defs[path.Base(f.Ref)]; def != nil {
		f.Type, f.Properties, f.Required = def.Type, def.Properties, def.Required
		return
	}
	for _, child := range f.Properties {
		child.link(defs)
	}
	f.Values.link(defs)
	f.Items.link(defs)
}

// Of describes a kind, and is nil if there is none.
func Of(kind string) *Field { return definitions()["dev.skein.v1."+kind] }

// Names lists an object's fields, sorted.
func (f *Field) Names() []string { return slices.Sorted(maps.Keys(f.Properties)) }

// Element is what a list or a map holds, through any depth of them; otherwise f itself.
func (f *Field) Element() *Field {
	switch {
	case f.Items != nil:
		return f.Items.Element()
	case f.Values != nil:
		return f.Values.Element()
	}
	return f
}

// Nearest returns the name of the field that a misspelt name may mean, or the
// dotted path of the shallowest field of that very name further down. It may be empty.
func (f *Field) Nearest(name string) string {
	if near := text.Nearest(name, f.Names()); near != "" {
		return near
	}
	type place struct {
		path string
		*Field
	}
	for queue := []place{{"", f}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if at.Properties[name] != nil {
			return at.path + name
		}
		for _, child := range at.Names() {
			if child != "status" {
				queue = append(queue, place{at.path + child + ".", at.Properties[child]})
			}
		}
	}
	return ""
}
