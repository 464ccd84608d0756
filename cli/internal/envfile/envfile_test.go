package envfile

import (
	"slices"
	"strings"
	"testing"
)

func TestValuesStayText(t *testing.T) {
	t.Setenv("X", "from the process")
	for written, want := range map[string]string{
		`pa$$word$X ${X} ${X:-d} $ ${ \$X`: `pa$$word$X ${X} ${X:-d} $ ${ \$X`,
		`"pa$$word$X ${X} \$X \\$X ${"`:    `pa$$word$X ${X} $X \$X ${`,
		`'pa$$word$X ${X} \$X \n'`:         `pa$$word$X ${X} \$X \n`,
		`p://u:p#w@h/?a=%20&b=(c);d`:       `p://u:p#w@h/?a=%20&b=(c);d`,
		`{"a": "it's"}`:                    `{"a": "it's"}`,
		`"say \"hi\"\n\d"`:                 "say \"hi\"\n\\d",
		"\"one\r\n# two\r\nB=3\" # note":   "one\n# two\nB=3",
		"'one\n\n  two'":                   "one\n\n  two",
		`  two words  # note`:              `two words`,
		`C:\new\`:                          `C:\new\`,
		`#fff`:                             `#fff`,
		` # note`:                          ``,
		`""`:                               ``,
		``:                                 ``,
	} {
		got, err := Parse([]byte("\ufeff# it's a comment\r\n\r\nexport A =" + written + "\r\nZ=1"))
		if want := []Entry{{"A", want, 3}, {"Z", "1", 4 + strings.Count(written, "\n")}}; !slices.Equal(got, want) {
			t.Errorf("%s: got %#v (%v), want %#v", written, got, err, want)
		}
	}
}

func TestMistakesNameTheLineAndNoValue(t *testing.T) {
	for file, want := range map[string]string{
		"A='1\n2'\nA=hunter2":            "line 3: A is already given on line 1",
		"A=1\nhunter2":                   "line 2: this line is not NAME=VALUE",
		"A: hunter2":                     "line 1: this line is not NAME=VALUE",
		"A=\"hunter2\nB=1":               "line 1: the value's quote is never closed",
		"A=\"hunter2\nB=\"hunter2\"":     "line 1: text follows",
		"A='hunter2' B=1":                "line 1: text follows",
		"A=1\nB=hunter2\xe9":             "line 2: the file is not UTF-8",
		"A=-----BEGIN\nhunter2+x==\nEND": "line 2: this line is not NAME=VALUE",
	} {
		if _, err := Parse([]byte(file)); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
