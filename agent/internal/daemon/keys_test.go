package daemon

import (
	"os"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
)

func TestDeclaredKeysAreKeptInStepAndNoOtherLineChanges(t *testing.T) {
	const file, first, second, theirs = "authorized_keys", "ssh-ed25519 AAAA1 ann", "ssh-rsa AAAA2 bob", "ecdsa-sha2-nistp256 AAAA3"
	r := newRig(t)
	declare := func(want string, keys ...string) {
		t.Helper()
		r.Order(func(o *orders) { o.Keys = &agentproto.Keys{Declared: keys, Initial: []string{first}} })
		index := r.Get().Orders.Index
		r.AwaitReport("the orders", func(got report) bool { return got.Orders.Index == index && got.Secrets != nil })
		r.wantFile(file, want)
	}
	r.run()
	declare("")
	r.wantNo(file)

	const others = "# ssh-ed25519 AAAA1 ann\r\n\ncommand=\"echo \\\" ssh-ed25519 AAAA1 \" ssh-rsa AAAA4 ssh-ed25519 AAAA1\r\n" + theirs
	const byHand = "ssh-rsa AAAA5 written before it was declared\n"
	const restricted = "  from=\"a, b\",no-pty ssh-ed25519\tAAAA1  renamed\r\n"
	must(t, os.WriteFile(r.path("real"), []byte(restricted+byHand+others), 0o640))
	must(t, os.Symlink("real", r.path(file)))
	declare(restricted+byHand+others+"\n"+second+"\n", first, second+"\n", "ssh-rsa AAAA5 cy")
	r.restart()
	declare(others + "\n")
	if info, err := os.Lstat(r.path("real")); err != nil || info.Mode() != 0o640 || r.read("real") != r.read(file) {
		t.Errorf("the link or the mode is lost: %v, %v", info, err)
	}

	must(t, os.Remove(r.path("real")))
	must(t, os.Mkdir(r.path("real"), 0o700))
	declare("", second)
	wantText(t, r.Get().Report.KeysError, "is a directory")
	must(t, os.Remove(r.path("real")))
	r.AwaitReport("the retry", func(got report) bool { return got.KeysError == "" })
	r.wantFile("real", second+"\n")
}
