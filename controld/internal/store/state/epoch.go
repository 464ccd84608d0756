package state

import "time"

// NextEpoch is later than any that the cluster has had, even one that began
// after this record was stored, which only the clock can know.
func (c *Cluster) NextEpoch(now time.Time) uint64 { return max(c.Epoch+1, uint64(now.UnixMilli())) }
