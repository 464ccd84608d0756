package state

// Names returns the name of every record, sorted.
func (t Table[T]) Names(r Reader) (names []string) {
	for _, record := range t.List(r) {
		names = append(names, record.GetName())
	}
	return names
}
