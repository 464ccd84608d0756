package state

// Filter says whether a record exists for a reader. It is given the whole state.
type Filter func(whole Reader, record Record) bool

// Within returns the view without the records that fail a filter. Nil shows all.
func (v View) Within(f Filter) View { return View{v.txn, f} }

// Within returns a fork of the draft in which the records that fail a filter do
// not exist. It is for trying a write, which could land on one of them.
func (d *Draft) Within(f Filter) *Draft {
	fork := d.Fork()
	fork.only = f
	return fork
}

func (v View) filter() Filter   { return v.only }
func (d *Draft) filter() Filter { return d.only }

func shows(r Reader, record Record) bool {
	f := r.filter()
	return f == nil || f(View{txn: r.reader()}, record)
}
