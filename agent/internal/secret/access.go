package secret

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"

	"github.com/skein-fleet/skein/internal/agentproto"
)

// access is who may use a file.
type access struct {
	uid, gid int
	mode     fs.FileMode
}

// private keeps a file to the agent, whichever group its folder gives it.
var private = access{uid: -1, gid: -1, mode: 0o600}

// accessOf returns private, and names the account, if the machine lacks one that the file asks for.
func accessOf(file agentproto.SecretFile) (a access, absent string, err error) {
	if file.Owner == "" && file.Group == "" && file.Mode == "" {
		return private, "", nil
	}
	mode, err := strconv.ParseUint(cmp.Or(file.Mode, "600"), 8, 9)
	if err != nil {
		return private, "", fmt.Errorf("%q is not a mode", file.Mode)
	}
	uid, err := strconv.Atoi(cmp.Or(file.Owner, strconv.Itoa(os.Geteuid())))
	if err != nil {
		owner, err := user.Lookup(file.Owner)
		if err != nil {
			return private, "user " + file.Owner, nil //nolint:nilerr // While useradd writes, any error may pass.
		}
		uid, _ = strconv.Atoi(owner.Uid) // On Linux it is a number.
	}
	gid, err := strconv.Atoi(cmp.Or(file.Group, strconv.Itoa(os.Getegid())))
	if err != nil {
		group, err := user.LookupGroup(file.Group)
		if err != nil {
			return private, "group " + file.Group, nil //nolint:nilerr // As above.
		}
		gid, _ = strconv.Atoi(group.Gid)
	}
	return access{uid, gid, fs.FileMode(mode)}, "", nil
}
