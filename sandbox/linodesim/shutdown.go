package linodesim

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
