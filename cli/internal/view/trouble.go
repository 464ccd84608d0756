package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Trouble is one thing wrong, and the objects that have it in the same words, since the same time and with the same deadline.
type Trouble struct {
	v1.Wait
	Objects []string `json:"objects"`

	// rank counts the earlier entries with its reason in its fleet.
	rank int
}

// troubleList gathers the objects whose waits are equal.
type troubleList struct {
	entries []Trouble
	places  map[wording]int
	ranks   map[[2]string]int
}

// wording is all that is shown of a wait.
type wording struct {
	reason, message, until string
	since                  int64
}

func (l *troubleList) add(o v1.Object, w v1.Wait) {
	if l.places == nil {
		l.places, l.ranks = map[wording]int{}, map[[2]string]int{}
	}
	words, name := wording{w.Reason, w.Message, w.Until, w.Since.Unix()}, v1.RefOf(o).String()
	if i, known := l.places[words]; known {
		if t := &l.entries[i]; t.Objects[len(t.Objects)-1] != name {
			t.Objects = append(t.Objects, name)
		}
		return
	}
	labels := o.GetLabels()
	sort := [2]string{w.Reason, cmp.Or(labels[v1.LabelPool], labels[v1.LabelDeployment], labels[v1.LabelSet], name)}
	w.Trouble, w.Of = true, v1.Ref{}
	l.places[words], l.entries = len(l.entries), append(l.entries, Trouble{Wait: w, Objects: []string{name}, rank: l.ranks[sort]})
	l.ranks[sort]++
}

// sorted puts first one entry for each reason in each fleet, so that a hundred machines of one fleet hide no other trouble.
func (l *troubleList) sorted() []Trouble {
	entries := append([]Trouble{}, l.entries...)
	slices.SortStableFunc(entries, func(a, b Trouble) int { return a.rank - b.rank })
	return entries
}

// tally counts the objects that have each reason, as in "4 more with Silent, 1 more with Untagged".
func tally(entries []Trouble) string {
	var reasons []string
	counts := map[string]int{}
	for _, t := range entries {
		if counts[t.Reason] == 0 {
			reasons = append(reasons, t.Reason)
		}
		counts[t.Reason] += len(t.Objects)
	}
	return strings.Join(each.Map(reasons, func(why string) string { return fmt.Sprintf("%d more with %s", counts[why], why) }), ", ")
}

type ownersCause struct {
	owner v1.Ref
	cause
}

// troubleBelow finds the trouble that each owner's machines have, since until the servers are upgraded no wait says whose it is.
func troubleBelow(objects []v1.Object) map[ownersCause]bool {
	below, owners := map[ownersCause]bool{}, kinds.Where(func(k kinds.Kind) bool { return k.Owner })
	for _, o := range objects {
		if m, ok := o.(*v1.Machine); ok {
			for _, w := range troubles(m.Status.Waiting) {
				for _, kind := range owners {
					below[ownersCause{v1.Ref{Kind: kind, Name: m.Labels[kinds.Of(kind).Label]}, causeOf(w)}] = true
				}
			}
		}
	}
	return below
}
