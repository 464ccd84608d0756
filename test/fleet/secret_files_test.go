package fleet

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

const appSecret = "---\napiVersion: skein.dev/v1\nkind: Secret\nmetadata: {name: app}\nstringData: {key: open-sesame}\n"

func withSecretFile(fields string) owner {
	return configured(1, "", "secrets: [{name: app, key: key, path: key, "+fields+"}]")
}

// access gives a file's owner, group and mode.
func (c cluster) access(m *v1.Machine, name string) string {
	c.t.Helper()
	info, err := os.Stat(c.path(m, name))
	c.Must(err)
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d %o", stat.Uid, stat.Gid, info.Mode())
}

func TestASecretsFileHasItsModeOrWaitsForItsOwner(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(c.site("one") + appSecret)
	me := fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid())
	good := withSecretFile(fmt.Sprintf("owner: '%d', mode: 0640", os.Geteuid()))
	m := c.settle(good)[0]
	c.Must(equal("access", c.access(m, "key"), me+" 640"))

	for _, bad := range []string{"mode: '0999'", "mode: 640", "owner: 'a b'", "group: 'a:b'", "onChange: Restart"} {
		field, _, _ := strings.Cut(bad, ":")
		c.expect(c.TryApply(withSecretFile(bad).String()), 1, "config.secrets[0]."+field)
	}
	c.expect(c.TryApply(good.String()), 0, "unchanged")

	c.expect(c.TryApply(withSecretFile("owner: no-such-user, mode: '0644'").String(), "--wait"), 1, "user no-such-user")
	c.says(ref(m), "SecretOwnerMissing")
	c.Must(equal("access", c.access(m, "key"), me+" 600"))
	c.settle(good)
	c.Must(equal("access", c.access(m, "key"), me+" 640"))
}
