package bundle

import (
	"archive/tar"
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
)

func packedNames(t *testing.T, dir string) (names []string) {
	var packed bytes.Buffer
	_, err := Pack(dir, &packed)
	must(t, err)
	must(t, Code.read(&packed, func(header *tar.Header, _ io.Reader) error {
		names = append(names, header.Name)
		return nil
	}))
	slices.Sort(names)
	return names
}

func TestIgnoreRulesMeanWhatTheyDoToGit(t *testing.T) {
	for _, c := range []struct{ rules, out, in string }{
		{"[!a].key", "b.key", "a.key"},
		{"**/keys/prod.pem", "keys/prod.pem keys/x/keys/prod.pem keys/keys/prod.pem", "prod.pem"},
		{"tls/**.key", "tls/a.key", "tls/a.crt tls/x/a.key"},
		{"vault/**\n!vault/README", "vault/a vault/x/README", "vault/README"},
		{"*.pem\n!public/", "a.pem public/a.pem", "public/a"},
		{"*\n!*/\n!*.pp", "key m/key", "a.pp m/a.pp"},
	} {
		files := map[string]string{IgnoreFile: c.rules}
		for _, name := range strings.Fields(c.out + " " + c.in) {
			files[name] = ""
		}
		if got := strings.Join(packedNames(t, folder(t, files)), " "); got != c.in {
			t.Errorf("%q packs %s, want %s", c.rules, got, c.in)
		}
	}
}

func TestABrokenIgnoreRuleIsRefusedWithItsPlace(t *testing.T) {
	_, err := Pack(folder(t, map[string]string{"m/" + IgnoreFile: "a\n[[:digits:]].key\n", "m/1.key": ""}), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "m/.skeinignore:2") {
		t.Errorf("got %v", err)
	}
}
