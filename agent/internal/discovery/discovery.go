// Package discovery keeps the files that list other machines. A file is only
// ever replaced by a whole, newer one: whatever goes wrong leaves the former.
package discovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/memberfile"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// File is what is remembered of one file.
type File struct {
	// Order and Content are hashes of how it was made, and of what came of that.
	Order   string `json:"order"`
	Content string `json:"content"`
	// Owed is true from a change until its onChange has succeeded.
	Owed bool `json:"owed,omitempty"`
}

// Files is keyed by path. It is replaced, never changed.
type Files map[string]File

func hash(data []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(data)) }

func orderOf(d host.Discovery) string { return hash([]byte(d.Fleet + "\n" + d.Template)) }

// Written reports whether each file has been written as it is ordered now.
func (f Files) Written(orders []host.Discovery) bool {
	return !slices.ContainsFunc(orders, func(d host.Discovery) bool { return f[d.Path].Order != orderOf(d) })
}

// Owed returns each onChange that has yet to run, once however many files share it.
func (f Files) Owed(orders []host.Discovery) (owed [][]string) {
	for _, d := range orders {
		if f[d.Path].Owed && len(d.OnChange) > 0 && !slices.ContainsFunc(owed, func(argv []string) bool { return slices.Equal(argv, d.OnChange) }) {
			owed = append(owed, d.OnChange)
		}
	}
	return owed
}

// Paid returns the files after a run of argv that began when they were as in before.
func (f Files) Paid(orders []host.Discovery, argv []string, before Files) Files {
	f = maps.Clone(f)
	for _, d := range orders {
		if file, ok := f[d.Path]; ok && slices.Equal(d.OnChange, argv) && file == before[d.Path] {
			file.Owed = false
			f[d.Path] = file
		}
	}
	return f
}

// Outcome is what one round of writing did.
type Outcome struct {
	// Files has those that were written or found right. Owed marks those that changed.
	Files Files
	// Problem is the first thing that kept a file back.
	Problem string
	Absent  bool
	// LeftOut names members that a file was written without.
	LeftOut string
}

// slowRest is how long a template that ran out of time is not tried again, since each try holds up the other files.
const slowRest = time.Minute

// Writer writes one round at a time. It remembers what each file should hold, so a round that only checks them is cheap.
type Writer struct {
	// Put writes a file unless it has that content.
	Put func(path string, data []byte) (changed bool, err error)

	rendered map[string]rendering
}

type rendering struct {
	template string
	list     *agentproto.Members
	at       time.Time
	file     memberfile.File
	err      error
}

func (w *Writer) render(ctx context.Context, d host.Discovery, list *agentproto.Members) (memberfile.File, error) {
	r := w.rendered[d.Path]
	holds := r.list == list
	if errors.Is(r.err, memberfile.ErrTooSlow) {
		holds = time.Since(r.at) < slowRest
	}
	if !holds || r.template != d.Template {
		r = rendering{template: d.Template, list: list, at: time.Now()}
		if r.file, r.err = memberfile.Render(ctx, d.Template, list.List); ctx.Err() == nil {
			w.rendered[d.Path] = r
		}
	}
	return r.file, r.err
}

// Write brings each file up to its list. One whose list has yet to come is left as it is.
func (w *Writer) Write(ctx context.Context, orders []host.Discovery, lists map[string]*agentproto.Members) Outcome {
	out, before := Outcome{Files: Files{}}, w.rendered
	w.rendered = map[string]rendering{}
	for _, d := range orders {
		w.rendered[d.Path] = before[d.Path]
	}
	for _, d := range orders {
		list := lists[d.Fleet]
		if list == nil {
			continue
		}
		problem := list.Absent
		if problem == "" {
			file, err := w.render(ctx, d, list)
			changed := false
			if err == nil {
				changed, err = w.Put(d.Path, file.Data)
			}
			if err == nil {
				out.Files[d.Path] = File{Order: orderOf(d), Content: hash(file.Data), Owed: changed}
				if out.LeftOut == "" && file.LeftOut != "" {
					out.LeftOut = fmt.Sprintf("%s leaves machines out: %s", d.Path, file.LeftOut)
				}
				continue
			}
			problem = err.Error()
		}
		if out.Problem == "" {
			out.Problem, out.Absent = fmt.Sprintf("%s is not written: %s", d.Path, problem), list.Absent != ""
		}
	}
	return out
}

// Restored returns the files that a round had to write although their content is as in f, because something else changed them.
func (f Files) Restored(round Files) (paths []string) {
	for _, path := range slices.Sorted(maps.Keys(round)) {
		if round[path].Owed && round[path].Content == f[path].Content {
			paths = append(paths, path)
		}
	}
	return paths
}

// After returns the files after a round, and whether any changed. A file owes
// nothing while unread, which is before the run that installs its reader.
func (f Files) After(orders []host.Discovery, round Files, unread bool) (after Files, changed bool) {
	for _, d := range orders {
		old, known := f[d.Path]
		file, written := round[d.Path]
		if written {
			// The hashes differ alone if the agent stopped between writing and remembering.
			differs := file.Owed || known && old.Content != file.Content
			file.Owed, changed = len(d.OnChange) > 0 && !unread && (old.Owed || differs), changed || differs
		} else if file = old; !known {
			continue
		}
		if after == nil {
			after = Files{}
		}
		after[d.Path] = file
	}
	return after, changed
}
