package roster

import (
	"cmp"
	"slices"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Members is a list of machines.
type Members []*Member

// Count returns how many match.
func (ms Members) Count(matches func(*Member) bool) (n int) {
	for _, m := range ms {
		if matches(m) {
			n++
		}
	}
	return n
}

// Any reports whether one matches.
func (ms Members) Any(matches func(*Member) bool) bool { return slices.ContainsFunc(ms, matches) }

// Filter returns those that match.
func (ms Members) Filter(matches func(*Member) bool) (found Members) {
	for i, m := range ms {
		if matches(m) {
			if found == nil {
				found = make(Members, 0, len(ms)-i)
			}
			found = append(found, m)
		}
	}
	return found
}

// Names lists the first few.
func (ms Members) Names() string {
	return text.Names(each.Map(ms, func(m *Member) string { return m.Name }), 5)
}

// missed ranks a machine by how much its loss would matter.
func (m *Member) missed() int64 {
	switch {
	case m.Status.Instance.ID == 0:
		return 0
	case !m.Ready():
		return 1
	case m.ScaledIn:
		return 2
	case !m.Available:
		return 3
	case m.LacksChange():
		return 4
	}
	return 5
}

// SortForRemoval puts the machines that are least missed first. It copies out the
// keys, since reading them from a large fleet's machines is most of a sort's cost.
func (ms Members) SortForRemoval(policy v1.DeletePolicy) {
	type keyed struct {
		m                *Member
		missed, born, id int64
	}
	// A fleet's machines all have slots, or none has.
	keys, slotted := make([]keyed, len(ms)), len(ms) > 0 && ms[0].Ordinal() >= 0
	for i, m := range ms {
		k := keyed{m: m, missed: m.missed()}
		if policy != v1.DeleteRandom { // Names end in random letters.
			k.born, k.id = m.CreationTimestamp.UnixNano(), int64(m.Status.Instance.ID)
		}
		if policy == v1.DeleteNewest {
			k.born, k.id = -k.born, -k.id
		}
		if slotted {
			k.born = -int64(m.Ordinal())
		}
		keys[i] = k
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		switch {
		case a.missed != b.missed:
			return cmp.Compare(a.missed, b.missed)
		case a.born != b.born:
			return cmp.Compare(a.born, b.born)
		case a.id != b.id:
			return cmp.Compare(a.id, b.id)
		}
		return cmp.Compare(a.m.Name, b.m.Name)
	})
	for i, k := range keys {
		ms[i] = k.m
	}
}
