package chans

import "testing"

func TestEachYieldsTheFirstResultWithoutWaitingForTheRest(t *testing.T) {
	release := make(chan struct{})
	var order []string
	for key, length := range Each([]string{"slow", "quick"}, func(key string) int {
		if key == "slow" {
			<-release
		}
		return len(key)
	}) {
		if order = append(order, key); length != len(key) {
			t.Errorf("%s got the result %d", key, length)
		}
		if key == "quick" {
			close(release)
		}
	}
	if len(order) != 2 || order[0] != "quick" {
		t.Errorf("the results came as %v", order)
	}
}
