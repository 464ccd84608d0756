package view

import (
	"cmp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/schema"
)

// Explain prints a field and its own fields: described, or if recursive as a bare tree.
func Explain(p *terminal.Printer, path string, f *schema.Field, recursive bool) {
	p.Printf("%s <%s>\n", p.Style(terminal.Heading, path), typeOf(f))
	describeField(p, "  ", f)
	if len(f.Element().Properties) > 0 {
		heading(p, "Fields")
		fields(p, "  ", f.Element(), recursive)
	}
}

func fields(p *terminal.Printer, indent string, parent *schema.Field, recursive bool) {
	for _, name := range parent.Names() {
		f, required := parent.Properties[name], ""
		if slices.Contains(parent.Required, name) {
			required = " required"
		}
		p.Printf("%s%s <%s>%s\n", indent, p.Style(terminal.Heading, name), typeOf(f), required)
		if recursive {
			fields(p, indent+"  ", f.Element(), true)
		} else {
			describeField(p, indent+"  ", f)
		}
	}
}

func describeField(p *terminal.Printer, indent string, f *schema.Field) {
	if f.Description != "" {
		p.Paragraph(indent, indent, terminal.Sprintf("%s", f.Description))
	}
	if values := f.Element().Enum; len(values) > 0 {
		p.Paragraph(indent, indent, terminal.Sprintf("One of: %s", strings.Join(values, ", ")))
	}
}

func typeOf(f *schema.Field) string {
	switch {
	case f.Items != nil:
		return "[]" + typeOf(f.Items)
	case f.Values != nil:
		return "map[string]" + typeOf(f.Values)
	}
	return cmp.Or(f.Type, "integer or string")
}
