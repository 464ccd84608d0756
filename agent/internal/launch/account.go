package launch

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"strconv"
	"syscall"

	"github.com/skein-fleet/skein/agent/internal/command"
)

const (
	// User is the account that programs run as.
	User = "skein-app"
	// usualID is its number unless that is taken, so that a slot's files are still its own on the slot's next machine.
	// Distributions hand out numbers from both ends of the system's range.
	usualID = "642"
)

// Account returns the ids of User.
func Account() (*syscall.Credential, error) {
	account, err := user.Lookup(User)
	if err != nil {
		return nil, err
	}
	groups, _ := account.GroupIds() // Without them it has only its own.
	id := func(number string) uint32 {
		parsed, failure := strconv.ParseUint(number, 10, 32)
		err = errors.Join(err, failure)
		return uint32(parsed)
	}
	ids := &syscall.Credential{Uid: id(account.Uid), Gid: id(account.Gid)}
	for _, group := range groups {
		ids.Groups = append(ids.Groups, id(group))
	}
	return ids, err
}

// EnsureAccount makes User if it is missing, and returns its ids.
func EnsureAccount(ctx context.Context, commands command.Runner) (*syscall.Credential, error) {
	if ids, err := Account(); err == nil {
		return ids, nil
	}
	if err := commands.Run(ctx, command.Command{Argv: []string{"systemd-sysusers", "--inline", "u " + User + " " + usualID + ` "Skein application"`}}); err != nil {
		return nil, fmt.Errorf("add the user %s: %w", User, err)
	}
	return Account()
}
