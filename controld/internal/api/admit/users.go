package admit

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Users says which objects refer to which. It reads the state once, when it is
// first asked, so a request about many objects does not read it for each.
type Users struct {
	r    state.Reader
	uses map[v1.Ref][]use
}

type use struct {
	by  v1.Object
	key string
}

// UsersIn returns the users in a state, whose references must not change afterwards.
func UsersIn(r state.Reader) *Users { return &Users{r: r} }

// Of names an object that refers to this one, or is empty.
func (u *Users) Of(ref v1.Ref) string { return u.ofKey(ref, func(string) bool { return true }) }

func (u *Users) ofKey(ref v1.Ref, matches func(key string) bool) string {
	if u.uses == nil {
		u.read()
	}
	if found, ok := each.Find(u.uses[ref], func(one use) bool { return matches(one.key) }); ok {
		return v1.RefOf(found.by).String()
	}
	return ""
}

func (u *Users) read() {
	u.uses = map[v1.Ref][]use{}
	for _, kind := range kinds.Where(func(k kinds.Kind) bool { return k.Uses != nil }) {
		uses := kinds.Of(kind).Uses
		for o := range state.Objects(kind).All(u.r) {
			for _, used := range uses(o) {
				// The machines of a fleet all say the same.
				if list := u.uses[used.Ref]; !slices.ContainsFunc(list, func(one use) bool { return one.key == used.Key }) {
					u.uses[used.Ref] = append(list, use{o, used.Key})
				}
			}
		}
	}
}
