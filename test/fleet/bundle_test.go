package fleet

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/pkg/bundle"
	"github.com/skein-fleet/skein/test/harness"
)

// uploadRecompressed stores a folder as a skein with another compressor would.
func (c cluster) uploadRecompressed(dir string) (digest string) {
	var usual, other bytes.Buffer
	own, err := bundle.Pack(filepath.Join(c.WorkDir, dir), &usual)
	c.Must(err)
	archive, err := gzip.NewReader(&usual)
	c.Must(err)
	zipped, _ := gzip.NewWriterLevel(&other, gzip.HuffmanOnly)
	_, err = io.Copy(zipped, archive)
	c.Must(err)
	c.Must(zipped.Close())
	digest = fmt.Sprintf("sha256:%x", sha256.Sum256(other.Bytes()))
	c.Must(equal("the digests are equal", digest == own, false))
	c.Must(c.Client.UploadBundle(c.Context(), digest, bytes.NewReader(other.Bytes()), int64(other.Len())))
	return digest
}

func TestAnotherCompressorRollsNothing(t *testing.T) {
	c := start(t, harness.Options{})
	c.WriteFile("site.yaml", c.site("one"))
	first := c.uploadRecompressed("site")
	c.Apply(document("ConfigBundle", "site", "{engine: exec, digest: '"+first+"'}"))
	machines := c.settle(configured(1, "", ""))
	c.StopServers(c.Servers()...)
	c.StartServers(c.Servers()...)

	c.skein("plan -f site.yaml --detailed-exitcode")
	c.skein("apply -f site.yaml --wait", "unchanged")
	c.skein("get configbundle/site -o yaml", first)

	c.Apply(c.site("two"), "--wait")
	c.Must(c.pages(machines, counts{"two": 1})())
	c.Apply(c.site("one"), "--wait")
	c.skein("get configbundle/site -o yaml", first)
}

func TestWhatGitWouldIgnoreReachesNoMachine(t *testing.T) {
	c := start(t, harness.Options{})
	site := c.site("one")
	c.WriteFile("site/apply", "#!/bin/sh\nfind * -type f | LC_ALL=C sort >\"$SKEIN_STATE_DIR/shipped\"\n")
	c.WriteFile("site/.skeinignore", "\ufeff[!a].key\r\n**/keys/prod\r\ntls/**.key\r\nvault/**\r\n!vault/README\r\n*.pem\r\n!public/\r\n")
	c.WriteFile("site/m/.skeinignore", "*\n!*/\n!*.pp\n")
	for _, name := range strings.Fields("a.key b.key keys/keys/prod tls/site.key vault/README vault/token public/a.pem m/x/a.pp m/x/key") {
		c.WriteFile("site/"+name, "")
	}
	c.Apply(site)
	m := c.settle(configured(1, "", ""))[0]
	c.Must(equal("shipped", strings.Join(strings.Fields(c.read(m, "shipped")), " "), "a.key apply check m/x/a.pp page vault/README"))
}

func TestAMachineGetsIncludedFoldersAndASecretFromAnEnvFile(t *testing.T) {
	c := start(t, harness.Options{})
	c.WriteFile("shop.env", "export KEY=\"one $HOME\r\ntwo\"\r\n")
	c.skein("create secret shop --from-env-file shop.env", "created")
	c.WriteFile("site/apply", "#!/bin/sh\ncat lib/page >\"$SKEIN_STATE_DIR/page\"\n")
	c.WriteFile("site/check", "#!/bin/sh\n")
	c.WriteFile("site.yaml", document("ConfigBundle", "site", "{engine: exec, path: site, include: {lib: shared}}")+
		document("ConfigBundle", "program", "{engine: files, path: shared}")+
		owner{Replicas: 1, Template: "config: {bundle: site, secrets: [{name: shop, key: KEY, path: key}]}"}.String())
	for _, page := range []string{"one", "two"} {
		c.WriteFile("shared/page", page)
		c.skein("apply -f site.yaml --wait")
		m := c.machines(owner{})[0]
		c.Must(equal("the files", c.read(m, "page")+c.read(m, "key"), page+"one $HOME\ntwo"))
	}
	c.skein("plan -f site.yaml --detailed-exitcode")
}
