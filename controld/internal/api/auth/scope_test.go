package auth

import "testing"

func TestCoversOnlyWhatCannotLeaveTheScope(t *testing.T) {
	for _, c := range []struct {
		own, pattern string
		want         bool
	}{
		{"shop-*", "shop-*", true}, {"shop-*", "shop-web", true}, {"shop-*", "shop-w?b-*", true}, {"shop-?", "shop-a", true}, {"shop-[ab]", "shop-[ab]", true},
		{"shop-*", "*", false}, {"shop-*", "shop*", false}, {"shop-?", "shop-*", false}, {"shop-[^a]", "shop-?", false}, {"*-a*", "[x-a]", false},
	} {
		if got := (Scope{c.own}).Covers(c.pattern); got != c.want {
			t.Errorf("%s covers %s: %v, want %v", c.own, c.pattern, got, c.want)
		}
	}
}
