package level

import (
	"reflect"
	"slices"
	"testing"
)

type Check struct {
	Port    int               `json:"port"`
	Headers map[string]string `json:"headers,omitempty" level:"2"`
}

type spec struct {
	Check  `json:",inline"`
	List   []Check           `json:"list"`
	ByName map[string]*Check `json:"byName"`
	Next   *spec             `json:"next"`
	Slots  *struct{}         `json:"slots,omitempty" level:"2"`
	Soak   int               `json:"soak,omitempty" level:"3"`
}

func sample(headers map[string]string, slots *struct{}) *spec {
	check := Check{80, headers}
	return &spec{Check: check, List: []Check{{Port: 1}, check}, ByName: map[string]*Check{"a": &check, "b": {}}, Next: &spec{Slots: slots}}
}

func TestFitLeavesOutLaterFieldsAtAnyDepthAndChangesNothingInPlace(t *testing.T) {
	full := func() *spec { return sample(map[string]string{"Host": "shop"}, &struct{}{}) }
	given := full()
	fitted, paths := Fit[any](given, First)
	if want := []string{"byName[a].headers", "headers", "list[1].headers", "next.slots"}; !slices.Equal(paths, want) {
		t.Errorf("left out %q, want %q", paths, want)
	}
	if !reflect.DeepEqual(fitted, sample(nil, nil)) || !reflect.DeepEqual(given, full()) {
		t.Errorf("got %+v from %+v", fitted, given)
	}
}

func TestWhatFitsIsNotCopied(t *testing.T) {
	for level, given := range map[int]*spec{First: sample(map[string]string{}, nil), Newest: sample(nil, &struct{}{})} {
		if fitted, paths := Fit(given, level); fitted != given || paths != nil {
			t.Errorf("level %d left out %q", level, paths)
		}
	}
}

func TestLeastIsTheLevelOfTheLatestFieldThatIsSet(t *testing.T) {
	for want, given := range map[int]*spec{First: sample(nil, nil), Second: sample(nil, &struct{}{}), Third: {Next: &spec{Soak: 1}}} {
		if got := Least(given); got != want {
			t.Errorf("got level %d, want %d", got, want)
		}
	}
}

func TestAnEmptyListNeedsTheLevelThatKeepsIt(t *testing.T) {
	type region struct {
		Tags []string `json:"tags,omitzero" empty:"3"`
	}
	if got := []int{Least(region{}), Least(region{[]string{"a"}}), Least(region{[]string{}})}; !slices.Equal(got, []int{First, First, Third}) {
		t.Errorf("a missing, a filled and an empty list need the levels %v", got)
	}
}
