package config

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// This is what the first release's init writes, so it must always parse.
const clean = "name: ctl-1\nadvertise: 203.0.113.10\nlinode:\n  tokenFile: /etc/skein/linode-token\n"

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	want, err := Parse("controld.yaml", []byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	powerShell, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, file := range map[string]string{
		"CRLF": windows, "a byte-order mark": "\ufeff" + clean, "UTF-16": powerShell,
		"comments and empty documents": "---\n# none\n---\n" + clean + "timing: # later\n---\n",
		"anchors":                      clean + "peers: &none\nagentEndpoints: *none\n",
	} {
		if got, err := Parse("controld.yaml", []byte(file)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeIsNamedWithItsPlace(t *testing.T) {
	for extra, want := range map[string]string{
		"maxMachine: 5\n":            "line 5: unknown key maxMachine (did you mean maxMachines?)",
		"name: again\n":              "line 5: name is given twice",
		"timing: {heartbeat: 10}\n":  "line 5: timing.heartbeat:",
		"timing:\n\theartbeat: 1s\n": "line 6: this line is indented with a tab",
		"bind:\u00a0a\npeers: []\n":  "line 5: this line has a no-break space",
		"ports:\n\u00a0api: 1\n":     "line 6: this line has a no-break space",
		"bind:\u00a0::\npeers: []\n": "line 5: this line has a no-break space",
		"maxMachines: '5'\n":         "line 5: maxMachines: must be a whole number",
		"peers: ctl-2\n":             "line 5: peers: must be a list",
		"---\nname: ctl-2\n":         "line 6: a second document",
		"ports: {api: 7441}\n":       "ports: 7441 must be from 1 to 65535, and used once",
	} {
		if _, err := Parse("controld.yaml", []byte(clean+extra)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", extra, err, want)
		}
	}
}
