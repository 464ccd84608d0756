package state

import (
	"slices"
	"strconv"

	memdb "github.com/hashicorp/go-memdb"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Change is one write. Old is nil for a create, and New for a delete.
type Change struct {
	Table    string
	Version  uint64
	Old, New Record
}

// Record returns the record as written, or as it was before its delete.
func (c Change) Record() Record {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// Draft is a private copy of the state that remembers what is written to it.
// Making one costs the same at any size, since the copy shares its trees.
type Draft struct {
	db            *memdb.MemDB
	txn           *memdb.Txn
	base, version uint64
	changes       []Change
	dropped       []string
	only          Filter
}

func newDraft(db *memdb.MemDB, version uint64) *Draft {
	return &Draft{db: db, txn: db.Txn(true), base: version, version: version}
}

func (d *Draft) reader() *memdb.Txn { return d.txn }

// Version is that of the last write. It only ever grows.
func (d *Draft) Version() uint64 { return d.version }

// Index is the last Raft entry applied before the draft was taken.
func (d *Draft) Index() uint64 { return positions.Get(d, singleton).Index }

// Changes lists the writes so far, in order.
func (d *Draft) Changes() []Change { return d.changes }

func (d *Draft) put(table string, record Record) {
	if o, ok := record.(v1.Object); ok {
		o.SetResourceVersion(strconv.FormatUint(d.version+1, 10))
	}
	if record = d.fit(table, record); record == nil {
		return
	}
	d.version++
	d.changes = append(d.changes, write(d.txn, Write{Table: table, Name: record.GetName(), Version: d.version, Record: record}))
}

func (d *Draft) delete(table, name string) {
	if (Table[Record]{table}).Get(d, name) == nil {
		return
	}
	d.version++
	d.changes = append(d.changes, write(d.txn, Write{Table: table, Name: name, Version: d.version}))
}

func write(txn *memdb.Txn, w Write) Change {
	old := Table[Record]{w.Table}.Get(View{txn: txn}, w.Name)
	if w.Record != nil {
		must(w, txn.Insert(w.Table, w.Record))
	} else if old != nil {
		must(w, txn.Delete(w.Table, old))
	}
	return Change{Table: w.Table, Version: w.Version, Old: old, New: w.Record}
}

// Fork returns a copy of the draft whose writes do not reach d.
func (d *Draft) Fork() *Draft {
	d.txn.Commit()
	fork := newDraft(d.db.Snapshot(), d.version)
	d.txn, fork.only = d.db.Txn(true), d.only
	return fork
}

// Try keeps the writes of fn only if it succeeds.
func (d *Draft) Try(fn func(*Draft) error) error {
	fork := d.Fork()
	if err := fn(fork); err != nil {
		return err
	}
	d.db, d.txn, d.version = fork.db, fork.txn, fork.version
	d.changes, d.dropped = append(d.changes, fork.changes...), append(d.dropped, fork.dropped...)
	return nil
}

// Entry returns the last write to each record, or nil if there were none.
func (d *Draft) Entry() *Entry {
	if len(d.changes) == 0 {
		return nil
	}
	entry := &Entry{Base: d.base, Level: LevelOf(d)}
	seen := make(map[[2]string]bool, len(d.changes))
	for _, c := range slices.Backward(d.changes) {
		name := c.Record().GetName()
		if key := [2]string{c.Table, name}; !seen[key] {
			seen[key] = true
			entry.Writes = append(entry.Writes, Write{Table: c.Table, Name: name, Version: c.Version, Record: c.New})
		}
	}
	slices.Reverse(entry.Writes)
	return entry
}
