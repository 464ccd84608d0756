package v1

// WaitsOf returns what holds an object back. It is nil for no object, and for a kind that never waits.
func WaitsOf(o Object) []Wait {
	switch o := o.(type) {
	case Owner:
		return o.OwnerStatus().Waiting
	case *Machine:
		return o.Status.Waiting
	case *Slot:
		return o.Status.Waiting
	case *Job:
		return o.Status.Waiting
	case *Notifier:
		return o.Status.Waiting
	}
	return nil
}
