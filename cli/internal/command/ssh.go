package command

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) ssh() *cobra.Command {
	var cmd *cobra.Command
	kind, user := choice{value: "public", allowed: []string{"public", "private", "vpc", "ipv6"}}, ""
	cmd = newCommand("ssh machine/NAME [-- SSH ARGUMENTS…]", `Run your own ssh to a machine's address

What follows -- goes to ssh after the address: options, then a command. Your
keys and ssh's config apply, and the exit code is ssh's. Skein holds no key.`, `
  skein ssh machine/web-x7k2p --user root
  skein ssh web-x7k2p --address vpc -- -J bastion uptime`, cobra.ArbitraryArgs, func(ctx context.Context, args []string) error {
		own, passed := splitAtDash(cmd, args)
		if err := between(1, 2)(cmd, own); err != nil {
			return err
		}
		ref, err := machineKinds.parseOne(own)
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		// A cluster without a quorum is when ssh is most needed.
		m, err := client.For[*v1.Machine](a.client).Stale().Get(ctx, ref.Name)
		if err != nil {
			return a.withNearest(ctx, ref, err)
		}
		i := m.Status.Instance
		address, err := netip.ParseAddr(map[string]string{"public": i.PublicIPv4, "private": i.PrivateIP, "vpc": i.VPCAddress, "ipv6": i.IPv6}[kind.value])
		if err != nil {
			return fmt.Errorf("%s has no %s address; see `skein describe %[1]s`, or choose another with --address", ref, kind.value)
		}
		argv := append([]string{address.WithZone("").String()}, passed...)
		if user != "" {
			argv = append([]string{"-l", user}, argv...)
		}
		return a.handOver(ctx, "ssh", argv)
	})
	cmd.ValidArgsFunction = a.completeObjects(machineKinds)
	kind.addTo(cmd, "address", "which of the machine's addresses to use")
	cmd.Flags().StringVar(&user, "user", "", "the `name` to log in as; by default ssh decides")
	return cmd
}

// handOver runs a program on the user's terminal.
func (a *app) handOver(ctx context.Context, program string, args []string) error {
	child := exec.CommandContext(ctx, program, args...)
	child.Stdin, child.Stdout, child.Stderr = a.stdin, a.stdout, a.stderr
	// A kill would leave the terminal as the program had set it.
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	err := child.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exitStatus(exit.ExitCode())
	} else if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s is not on your PATH; install OpenSSH's client", program)
	}
	return err
}
