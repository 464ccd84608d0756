package limits

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestMeasure(t *testing.T) {
	for data, want := range map[string]Extent{
		`1`:                       {0, 1},
		`{"a":[1,2,{"b":3}]}`:     {3, 6},
		`{"[[,,":"\"[{,\\"}`:      {1, 2},
		strings.Repeat("[", 5000): {5000, 5001},
	} {
		if got := Measure([]byte(data)); got != want {
			t.Errorf("%.40s: got %v, want %v", data, got, want)
		}
	}
}

type part struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Words       []string          `json:"words"`
	UserData    string            `json:"userData"`
	Parts       map[string]*part  `json:"parts"`
}

type object struct {
	Spec   part `json:"spec"`
	Status part `json:"status"`
}

func entries(n int) map[string]string {
	m := map[string]string{}
	for i := range n {
		m[fmt.Sprint(i)] = ""
	}
	return m
}

func TestExceeded(t *testing.T) {
	long := strings.Repeat("x", maxText)
	for want, o := range map[string]object{
		"": {
			Spec:   part{Labels: entries(maxLabels), Words: []string{long}, Annotations: map[string]string{"a": long + "x"}, UserData: strings.Repeat(long, 5)},
			Status: part{Words: make([]string, 5000)},
		},
		"spec.labels has 201 entries; the most is 200":              {Spec: part{Labels: entries(maxLabels + 1)}},
		"spec.parts[a].words has 1001 entries; the most is 1000":    {Spec: part{Parts: map[string]*part{"a": {Words: make([]string, maxEntries+1)}}}},
		"spec.words[1] has 65537 bytes; the most is 65536":          {Spec: part{Words: []string{"", long + "x"}}},
		"spec.annotations has 65537 bytes; the most is 65536":       {Spec: part{Annotations: map[string]string{long + "x": ""}}},
		"spec has 262167 bytes; the most is " + fmt.Sprint(maxSpec): {Spec: part{Words: []string{long, long, long, long}}},
	} {
		var got []string
		for _, e := range Exceeded(&o) {
			got = append(got, e.Path+" "+e.String())
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClip(t *testing.T) {
	got := part{Words: []string{"a\x1b", "b", "c"}, Parts: map[string]*part{"a": {UserData: strings.Repeat("x", 99)}, "b\x00": {}, "c": {}}}
	Clip(&got, 10, 2)
	if n := len([]rune(got.Parts["a"].UserData)); n > 11 || len(got.Parts) != 1 || !reflect.DeepEqual(got.Words[1:], []string{"b"}) || strings.Contains(got.Words[0], "\x1b") {
		t.Errorf("got %+v, with a text of %d", got, n)
	}
}
