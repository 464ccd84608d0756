// Package state owns the replicated state: its tables, the entries that change
// it, and their stored formats.
//
// Writers work on a Draft, a private copy, and the writes that result become one
// log entry. Applying an entry reads no clock and no randomness, and is refused
// if the state has moved since the draft was made.
package state

import (
	"fmt"
	"iter"
	"reflect"
	"slices"

	memdb "github.com/hashicorp/go-memdb"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Table gives typed access to one kind of record.
type Table[T Record] struct{ name string }

// The tables. Their names are part of the stored formats, and those of API
// objects are their kinds.
var (
	Deployments = Of[*v1.MachineDeployment]()
	Sets        = Of[*v1.MachineSet]()
	Machines    = Of[*v1.Machine]()
	Classes     = Of[*v1.MachineClass]()
	Bundles     = Of[*v1.ConfigBundle]()
	Secrets     = Of[*v1.Secret]()
	Runs        = Of[*v1.ConfigRun]()
	Events      = Of[*v1.Event]()
	Slots       = Of[*v1.Slot]()
	Notifiers   = Of[*v1.Notifier]()
	Jobs        = Of[*v1.Job]()

	Clusters   = table[Cluster]("cluster")
	Servers    = table[Server]("server")
	Users      = table[User]("user")
	JoinTokens = table[JoinToken]("joinToken")
	Tombstones = table[Tombstone]("tombstone")
	Groups     = table[Group]("group", byFleet)
	Blobs      = table[Blob]("blob")
	Histories  = table[History]("history")
	Rhythms    = table[Rhythm]("rhythm").since(2)
	Outboxes   = table[Outbox]("outbox").since(2)
	Letters    = table[Letter]("letter").since(2)
	positions  = table[position]("position")

	EarlierSecrets = table[EarlierSecret]("earlierSecret").since(3)
	Strays         = table[Stray]("stray").since(3)
)

// Declaring a table enters it here, so none can be left out of a snapshot.
var (
	schema    = &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	newRecord = map[string]func() Record{}
)

var (
	byName = &memdb.IndexSchema{Name: "id", Unique: true, Indexer: indexer(Record.GetName)}
	byUID  = &memdb.IndexSchema{Name: "uid", Unique: true, Indexer: indexer(func(r Record) string {
		return string(r.(v1.Object).GetUID())
	})}
	byFleet = &memdb.IndexSchema{Name: "fleet", Indexer: indexer(func(r Record) string {
		if g, ok := r.(*Group); ok {
			return fleetKey(g.Fleet)
		}
		return fleetKey(FleetOf(r.(v1.Object)))
	})}
)

func fleetKey(fleet v1.Ref) string { return fleet.Kind + "/" + fleet.Name }

func table[S any, T interface {
	*S
	Record
}](name string, more ...*memdb.IndexSchema) Table[T] {
	declare(name, func() Record { return T(new(S)) }, more...)
	return Table[T]{name}
}

// Of returns the table of the API kind with this type.
func Of[T v1.Object]() Table[T] { return Table[T]{reflect.TypeFor[T]().Elem().Name()} }

var (
	ownerKinds []string
	ownedKinds = map[string]bool{}
)

// Every API kind has a table.
func init() {
	for _, r := range v1.Resources() {
		var indexes []*memdb.IndexSchema
		if r.Owner {
			ownerKinds = append(ownerKinds, r.Kind)
		}
		if r.Owned {
			ownedKinds[r.Kind], indexes = true, append(indexes, byFleet)
		}
		if r.Kind == v1.KindMachine {
			indexes = append(indexes, byUID)
		}
		declare(r.Kind, func() Record { return r.New() }, indexes...)
		tableLevels[r.Kind] = r.Level
	}
}

func declare(name string, empty func() Record, more ...*memdb.IndexSchema) {
	indexes := map[string]*memdb.IndexSchema{byName.Name: byName}
	for _, index := range more {
		indexes[index.Name] = index
	}
	schema.Tables[name] = &memdb.TableSchema{Name: name, Indexes: indexes}
	newRecord[name] = empty
}

// indexer indexes by a string without reflection.
type indexer func(Record) string

func (f indexer) FromObject(obj any) (bool, []byte, error) {
	return true, append([]byte(f(obj.(Record))), 0), nil
}

func (indexer) FromArgs(args ...any) ([]byte, error) {
	return append([]byte(args[0].(string)), 0), nil
}

// must unwraps a memdb result. memdb fails only on an unknown table or index,
// which is a mistake in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("state: %v", err))
	}
	return value
}

// Objects returns the table of an API kind.
func Objects(kind string) Table[v1.Object] { return Table[v1.Object]{kind} }

// Get returns nil if there is no such record.
func (t Table[T]) Get(r Reader, name string) T { return t.first(r, byName, name) }

func (t Table[T]) first(r Reader, index *memdb.IndexSchema, key string) T {
	if record, ok := must(r.reader().First(t.name, index.Name, key)).(T); ok && shows(r, record) {
		return record
	}
	return *new(T)
}

// List returns every record, sorted by name.
func (t Table[T]) List(r Reader) []T { return slices.Collect(t.All(r)) }

// Names returns the name of every record, sorted.
func (t Table[T]) Names(r Reader) []string { return each.Map(t.List(r), T.GetName) }

// All is List without the copy. A draft must not be written to meanwhile.
func (t Table[T]) All(r Reader) iter.Seq[T] {
	return t.each(r, must(r.reader().Get(t.name, byName.Name)))
}

// InFleet returns the records of one fleet, sorted by name.
func (t Table[T]) InFleet(r Reader, fleet v1.Ref) []T {
	return t.by(r, byFleet, fleetKey(fleet))
}

func (t Table[T]) by(r Reader, index *memdb.IndexSchema, key string) []T {
	return slices.Collect(t.each(r, must(r.reader().Get(t.name, index.Name, key))))
}

func (Table[T]) each(r Reader, it memdb.ResultIterator) iter.Seq[T] {
	var whole Reader
	only := r.filter()
	if only != nil {
		whole = View{txn: r.reader()}
	}
	return func(yield func(T) bool) {
		for raw := it.Next(); raw != nil; raw = it.Next() {
			if record := raw.(T); (only == nil || only(whole, record)) && !yield(record) {
				return
			}
		}
	}
}

// Put stores a record, which the caller must not change afterwards. It sets an
// API object's resourceVersion.
func (t Table[T]) Put(d *Draft, record T) { d.put(t.name, record) }

// Delete removes a record if it exists.
func (t Table[T]) Delete(d *Draft, name string) { d.delete(t.name, name) }
