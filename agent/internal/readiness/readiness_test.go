package readiness

import (
	"errors"
	"testing"
)

func TestOnlyAPassingCheckIsGivenItsThreshold(t *testing.T) {
	const tries, want = "-+--+---+", "-++++++-+"
	var current status
	for i, try := range tries {
		var err error
		if try == '-' {
			err = errors.New("down")
		}
		if current = current.after(err, 3); current.failing != (want[i] == '-') {
			t.Fatalf("after %s the check is %+v", tries[:i+1], current)
		}
	}
}
