package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func (c Checker) try(ctx context.Context, check host.Check) error {
	ctx, cancel := command.WithTimeout(ctx, cmp.Or(check.Timeout.Std(), defaultTimeout))
	defer cancel()
	switch {
	case check.SystemdUnit != "":
		return system.UnitActive(ctx, check.SystemdUnit)
	case check.HTTP != nil:
		return c.get(ctx, *check.HTTP)
	case check.TCP != nil:
		return c.connect(ctx, check.TCP.Port)
	case len(check.Exec) > 0:
		return c.Commands.Run(ctx, command.Command{Argv: check.Exec, Probe: true})
	}
	return errors.New("this agent does not know that kind of check; upgrade skein-agent")
}

func (c Checker) connect(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.endpoint(port))
	if err != nil {
		return fmt.Errorf("port %d: %w", port, withoutAddresses(ctx, err))
	}
	return conn.Close()
}

func (c Checker) endpoint(port int) string { return net.JoinHostPort(c.address(), strconv.Itoa(port)) }

func (c Checker) address() string {
	if c.Address == nil {
		return "127.0.0.1"
	}
	return c.Address.String()
}

// withoutAddresses drops the source port, which would differ on every try.
func withoutAddresses(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	return err
}
