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

// shutdownInstance keeps the guest running for BootTime. No source says what a second call does, so it is refused.
func (s *Sim) shutdownInstance(_ *request, in *instance) reply {
	if in.Status != StatusRunning {
		return busy()
	}
	s.ledger.Shutdowns = append(s.ledger.Shutdowns, in.change())
	in.Status = StatusShuttingDown
	s.after(s.opts.BootTime, func() {
		if in.Status == StatusShuttingDown {
			s.setStatus(in, StatusOffline)
		}
	})
	return ok(object{})
}
