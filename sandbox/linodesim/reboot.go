package linodesim

// rebootInstance answers at once. A reboot waits for the jobs that the instance
// has queued, so a second call reboots it again.
func (s *Sim) rebootInstance(_ *request, in *instance) reply {
	switch {
	case in.Status == StatusRebooting:
		s.after(s.opts.BootTime+s.opts.Lag, func() { s.reboot(in) })
	case in.Status != StatusRunning && in.Status != StatusOffline:
		return busy()
	default:
		s.reboot(in)
	}
	return ok(object{})
}

func (s *Sim) reboot(in *instance) {
	if in.Status == StatusDeleting {
		return
	}
	s.ledger.Reboots = append(s.ledger.Reboots, in.change())
	s.setStatus(in, StatusRebooting)
	s.after(s.opts.BootTime, func() {
		if in.Status == StatusRebooting {
			s.setStatus(in, StatusRunning)
		}
	})
}
