// Package volume formats, mounts, grows and unmounts a slot's volumes.
//
// It formats only a device that its order calls new and that reads as blank: as
// zeros, or as noise if the cluster has watched it since its create. It
// unmounts only when ordered to. Whatever it does not recognise, it leaves alone
// and reports. It believes the kernel, not its own memory, so a restart releases nothing.
package volume

import (
	"context"
	"errors"
	"fmt"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// Order is what is to be done to the volumes.
type Order struct {
	Volumes []agentproto.Volume
	// MayFormat is false until a server has confirmed the orders.
	MayFormat bool
	// Unmount and Detach are as in agentproto.Slot.
	Unmount, Detach bool
}

// Keeper works on one machine's volumes, for one caller at a time.
type Keeper struct {
	// UnitDir is where systemd finds what to mount at boot, and Reload has it look again.
	UnitDir string
	Reload  func(context.Context) error
	// Confined refuses to touch the computer that runs a sandbox.
	Confined bool

	// grown has, by volume id, the device size that its filesystem is known to fill.
	grown map[int]int64
}

// pending is a wait that ends by itself.
type pending string

func (p pending) Error() string { return string(p) }

// job is one pass over one volume.
type job struct {
	*Keeper
	agentproto.Volume
	commands command.Runner
}

// Keep takes each volume as far toward the order as it can go now.
func (k *Keeper) Keep(ctx context.Context, commands command.Runner, order Order) (report agentproto.SlotReport) {
	report.Mounted = !order.Unmount
	for _, v := range order.Volumes {
		j := job{k, v, commands}
		var err error
		switch {
		case k.Confined && v.MountPath != "" && !order.Unmount:
			report.Mounted, err = false, errors.New("the sandbox has no disks to mount; leave mountPath out to try slots in it")
		case k.Confined:
		case order.Unmount:
			err = j.unmount(ctx, order.Detach)
		case v.MountPath != "":
			var mounted bool
			mounted, err = j.ensure(ctx, order.MayFormat)
			if report.Mounted = report.Mounted && mounted; errors.Is(err, errFormatted) {
				report.Formatted = append(report.Formatted, v.ID)
			}
		}
		if _, passes := errors.AsType[pending](err); err != nil && !report.Failing && (report.Message == "" || !passes) {
			report.Message, report.Failing = fmt.Sprintf("volume %s: %v", v.Name, err), !passes
		}
	}
	report.Free = order.Detach && report.Message == ""
	return report
}

const errFormatted = pending("it is formatted, and will be mounted once the cluster has recorded that")

func (j job) ensure(ctx context.Context, mayFormat bool) (mounted bool, err error) {
	if mounted, err = j.mounted(); err != nil {
		return mounted, err
	}
	if mounted && j.New { // The cluster was restored from before its first use.
		return true, errFormatted
	}
	if !mounted {
		if err := j.prepare(ctx, mayFormat); err != nil {
			return false, err
		}
		if err := j.growUnmounted(ctx); err != nil {
			return false, err
		}
		if err := j.run(ctx, "mount", "-t", j.Filesystem, j.Device, j.MountPath); err != nil {
			return false, err
		}
	}
	return true, errors.Join(j.persist(), j.grow(ctx))
}

// prepare returns nil if the volume may be mounted.
func (j job) prepare(ctx context.Context, mayFormat bool) error {
	if err := guard(j.MountPath); err != nil {
		return err
	}
	if !j.Attached {
		return pending("Linode has yet to attach it")
	}
	if _, err := sizeOf(j.Device); err != nil {
		return err
	}
	holds, err := j.probe(ctx)
	switch {
	case err != nil:
		return err
	case holds == j.Filesystem:
	case holds != "":
		return fmt.Errorf("%s holds %s, not %s, so it is neither formatted nor mounted", j.Device, holds, j.Filesystem)
	case !j.New:
		return fmt.Errorf("%s shows no filesystem, but may have been used, so it is not formatted; if it is meant to be empty, run mkfs.%s on it", j.Device, j.Filesystem)
	case !mayFormat:
		return pending("it will be formatted once a server confirms that it is new")
	default:
		if err := j.format(ctx); err != nil {
			return err
		}
	}
	if j.New {
		return errFormatted
	}
	return nil
}

func (j job) format(ctx context.Context) error {
	// Unwritten space is the same throughout. Noise beside zeros is ciphertext or an archive.
	kinds, holds := []func([]byte) bool{zeros}, "no known filesystem and does not read as zeros, and the cluster cannot vouch that it was never written to"
	if j.Untouched {
		kinds, holds = []func([]byte) bool{uniform, noise}, "data that is no known filesystem"
	}
	for _, empty := range kinds {
		if is, err := blank(j.Device, empty); err != nil {
			return err
		} else if is {
			// Half a filesystem would be unknown data to the next try.
			return j.run(context.WithoutCancel(ctx), "mkfs."+j.Filesystem, "-q", j.Device)
		}
	}
	return fmt.Errorf("%s holds %s, so it is not formatted; if what is on it can go, run mkfs.%s on it", j.Device, holds, j.Filesystem)
}

func (j job) unmount(ctx context.Context, detach bool) error {
	if j.MountPath != "" {
		// Any other mount on the path is not this volume, and not ours to remove.
		if mounted, _ := j.mounted(); mounted {
			if err := j.run(ctx, "umount", j.MountPath); err != nil {
				return fmt.Errorf("%w; stop what uses it, and add that to drain.steps", err)
			}
		}
		if err := j.forget(ctx); err != nil {
			return err
		}
	}
	if detach && inUse(j.Device) {
		return fmt.Errorf("%s is still mounted or held elsewhere; free it, and add that to drain.steps", j.Device)
	}
	return nil
}

func (j job) run(ctx context.Context, argv ...string) error {
	if err := j.commands.Run(ctx, command.Command{Argv: argv}); err != nil {
		return fmt.Errorf("%s: %w", argv[0], err)
	}
	return nil
}
