package credential

import (
	"strings"
	"testing"
)

func TestATokenIsUsedWholeOrRefused(t *testing.T) {
	for _, file := range []string{"1:hunter2==", "\ufeff1:hunter2==\r\n", "# prod\n\n 1:hunter2== \n", "\xff\xfe1\x00:\x00h\x00u\x00n\x00t\x00e\x00r\x002\x00=\x00=\x00\r\x00\n\x00"} {
		if got, err := Token([]byte(file)); got != "1:hunter2==" {
			t.Errorf("%q gives %q, %v", file, got, err)
		}
	}
	for file, want := range map[string]string{
		"\ufeff\r\n": "is empty", "# hunter2": "is empty", "hunter2\nother": "several lines", "hunter2\rother": "several lines", "hunter2 # prod": "several words",
		"Bearer hunter2": "several words", `"hunter2"`: "a quote", "hunter2;;": "semicolon", "LINODE_TOKEN=hunter2": "a name and =",
		"hunter2\u200b": "cannot be seen", "hunter2…": "not ASCII", "h\x00u\x00": "UTF-8", "hunter2\xe9": "UTF-8",
	} {
		if _, err := Token([]byte(file)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %s", file, err, want)
		}
	}
}

func TestAPasswordKeepsItsSpacesAndMarks(t *testing.T) {
	if got, err := Line([]byte("\ufeff# a \"b\" é;\r\n")); got != `# a "b" é;` {
		t.Errorf("%q, %v", got, err)
	}
}
