package rotation

import "testing"

func TestRoundsSlowDownWhileAServerFails(t *testing.T) {
	var p pace
	for range 5 {
		p.rest(true, false)
	}
	if failing, moving, mended := p.rest(true, false), p.rest(true, true), p.rest(false, false); failing < 3*idleRound || moving != busyRound || mended != idleRound {
		t.Errorf("it rests %s while one fails, %s while agents move too, and %s once none fails", failing, moving, mended)
	}
}
