package explain

import (
	"fmt"
	"time"
)

// Count gives "1 machine" or "3 machines".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clock prints a deadline in a message. Messages hold no "time left", since
// that would rewrite the object on every pass.
func Clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
