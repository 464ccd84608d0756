package state

import "github.com/skein-fleet/skein/internal/level"

// LevelOf returns the cluster's level. It only ever rises.
func LevelOf(r Reader) int {
	if c := ClusterOf(r); c != nil {
		return max(c.Level, level.First)
	}
	return level.First
}

// RaiseLevel takes the cluster to the newest level, and moves what that level stores elsewhere.
func (d *Draft) RaiseLevel() {
	c, moved := new(*ClusterOf(d)), hasAuditTable(d)
	c.Level = level.Newest
	Clusters.Put(d, c)
	if !moved {
		d.moveAudit()
	}
}

// Fit returns the record as the cluster's level can store it: itself, or a copy
// without the fields of later levels. A planner fits a record before comparing
// it with the stored one, or it would see a change at every pass.
func Fit[T Record](r Reader, record T) T {
	record, _ = level.Fit(record, LevelOf(r))
	return record
}

var tableLevels = map[string]int{}

// since declares the level from which a table exists.
func (t Table[T]) since(level int) Table[T] {
	tableLevels[t.name] = level
	return t
}

// Level returns the level from which the table exists.
func (t Table[T]) Level() int { return max(tableLevels[t.name], level.First) }

// Dropped names the tables and fields that were left out of the draft's writes
// because the cluster's level lacks them. An operator's write is refused for them.
func (d *Draft) Dropped() []string { return d.dropped }

// fit returns nil for a record whose table does not exist yet.
func (d *Draft) fit(table string, record Record) Record {
	at := LevelOf(d)
	if c, ok := record.(*Cluster); ok {
		at = max(at, c.Level)
	}
	if at < tableLevels[table] {
		d.dropped = append(d.dropped, table)
		return nil
	}
	record, paths := level.Fit(record, at)
	for _, path := range paths {
		d.dropped = append(d.dropped, table+"."+path)
	}
	return record
}
