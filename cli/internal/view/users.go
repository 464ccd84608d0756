package view

import (
	"cmp"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func expiry(u v1.User) string {
	if u.ExpiresAt == nil {
		return "never"
	}
	return date(u.ExpiresAt.Time, "never")
}

func role(u v1.User) string {
	if u.MayRunCode {
		return string(u.Role) + " (may run code)"
	}
	return string(u.Role)
}

// Users prints who may call the API.
func Users(p *terminal.Printer, users []v1.User, now time.Time) {
	t := p.Table("", "Name", "Role", "Age", "Expires", "Scope")
	for _, u := range users {
		t.Row(u.Name, role(u), table.Age(u.CreatedAt.Time, now), expiry(u), cmp.Or(strings.Join(u.Scope, ","), table.None))
	}
	t.Flush()
}

// User prints what a credential allows.
func User(p *terminal.Printer, u v1.User) {
	p.Printf("User:    %s\nRole:    %s\nScope:   %s\nExpires: %s\n", u.Name, role(u), cmp.Or(strings.Join(u.Scope, ","), "the whole cluster"), expiry(u))
}

// Audit prints who did what.
func Audit(p *terminal.Printer, entries []*v1.Event) {
	t := p.Table("", "Time", "User", "Object", "Did")
	for _, e := range entries {
		t.Row(date(e.CreationTimestamp.Time, table.None), e.User, e.InvolvedObject.String(), strings.TrimPrefix(e.Message, e.User+" "))
	}
	t.Flush()
}
