//go:build hosts

package daemon

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// withOwnAccounts runs the test again with a copy of /etc, and an empty /mnt.
func withOwnAccounts(t *testing.T, test func(*rig)) {
	const marker = "SKEIN_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		test(newRig(t))
		return
	}
	const script = `mount -t tmpfs -o mode=755 tmpfs /mnt && cp -a /etc /mnt && mount --bind /mnt/etc /etc && exec "$@"`
	again := exec.Command("sh", "-c", script, "sh", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = []string{marker + "=1", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	out, err := again.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
}

func TestHostASecretGoesToAUserWhomTheFirstRunMakes(t *testing.T) {
	withOwnAccounts(t, func(r *rig) {
		const as = "setpriv --clear-groups --reuid "
		code := r.code("", `stat -c '%U:%G %a' /mnt/app/key >>access
id skeinapp || useradd --system --no-log-init --user-group skeinapp
`+as+`nobody --regid nogroup cat /mnt/app/key >>stranger
`+as+`nobody --regid skeinapp cat /mnt/app/key >member && `+as+`skeinapp --regid nogroup cat /mnt/app/key >owner`)
		order := func(id, owner string) {
			r.Order(func(o *orders) {
				o.Revision, o.Config = id, &agentproto.Config{ID: id, Code: code}
				o.Secrets = []agentproto.SecretFile{{Path: "/mnt/app/key", Data: []byte("sesame"), Owner: owner, Group: "skeinapp", Mode: "0440"}}
			})
		}
		order("1", "skeinapp")
		r.run()
		r.awaitApply("1", host.OutcomeClean)
		r.wantFile("access", "root:root 600\nskeinapp:skeinapp 440\n")
		r.wantFile("owner", "sesame")
		r.wantFile("member", "sesame")
		r.wantFile("stranger", "")

		order("2", "never")
		got := r.awaitApply("2", host.OutcomeFailed).Config
		wantText(t, got.Result.Message, "/mnt/app/key is for user never")
		if !got.OwnerMissing {
			t.Error("the report does not name the reason")
		}
	})
}
