package each

import (
	"slices"
	"strconv"
	"testing"
)

func TestOrderIsKeptAndNothingIsNil(t *testing.T) {
	list, odd := []int{3, 2, 1}, func(n int) bool { return n%2 == 1 }
	if got := Map(Where(list, odd), strconv.Itoa); !slices.Equal(got, []string{"3", "1"}) || Count(list, odd) != 2 {
		t.Errorf("got %q, and counted %d", got, Count(list, odd))
	}
	if !slices.Equal(list, []int{3, 2, 1}) {
		t.Errorf("the list became %v", list)
	}
	if n, ok := Find(list, odd); n != 3 || !ok {
		t.Errorf("found %d, %v", n, ok)
	}
	if n, ok := Find([]int{2}, odd); n != 0 || ok {
		t.Errorf("found %d among even numbers", n)
	}
	// Callers store and send these, where null and [] differ.
	if Map([]int{}, strconv.Itoa) != nil || Where([]int{2}, odd) != nil {
		t.Error("an empty result is not nil")
	}
}

func TestUnionAddsEachItemOnceToACopy(t *testing.T) {
	stored := []int{2, 1, 9}
	if got := Union(stored[:2], []int{1, 3, 3}); !slices.Equal(got, []int{2, 1, 3}) || stored[2] != 9 {
		t.Errorf("got %v, and the stored list became %v", got, stored)
	}
	if Union([]int{}, nil) == nil {
		t.Error("an empty list became nil")
	}
}
