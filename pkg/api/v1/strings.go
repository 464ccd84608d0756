package v1

// Strings is a list that types hold by pointer, so that they stay comparable.
type Strings []string

// StringsOf returns nil for a nil list.
func StringsOf(list []string) *Strings {
	if list == nil {
		return nil
	}
	return new(Strings(list))
}

// List returns nil for a nil pointer.
func (s *Strings) List() []string {
	if s == nil {
		return nil
	}
	return *s
}
