package volume

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/skein-fleet/skein/agent/internal/command"
)

const (
	// unfilled is less than any growth, and more than a filesystem leaves over at its end.
	unfilled = 512 << 20
	// statusRepaired is e2fsck's when it has corrected all that it found.
	statusRepaired = 1
)

// growUnmounted makes an ext4 filesystem fill its device. xfs grows only while mounted.
func (j job) growUnmounted(ctx context.Context) error {
	if j.Filesystem != "ext4" {
		return nil
	}
	size, err := sizeOf(j.Device)
	if err != nil {
		return err
	}
	header := map[string]int64{}
	err = j.commands.Run(ctx, command.Command{Argv: []string{"dumpe2fs", "-h", j.Device}, Env: []string{"LC_ALL=C"}, Probe: true, Stdout: func(line string) {
		key, value, _ := strings.Cut(line, ":")
		header[key], _ = strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	}})
	if fills := header["Block count"] * header["Block size"]; err != nil || fills == 0 || size-fills < unfilled {
		return nil //nolint:nilerr // If it is too small after all, grow says so.
	}
	ctx = context.WithoutCancel(ctx) // Neither may stop halfway.
	if err := j.run(ctx, "e2fsck", "-f", "-p", j.Device); err != nil && command.Status(err) != statusRepaired {
		return fmt.Errorf("its filesystem is damaged, and will not be grown or mounted until you repair it: %w", err)
	}
	return j.run(ctx, "resize2fs", j.Device)
}

// grow makes a mounted filesystem fill its device, which may have grown across a reboot. Both tools do nothing if it does.
func (j job) grow(ctx context.Context) error {
	size, err := sizeOf(j.Device)
	if err != nil {
		return err
	}
	if j.grown[j.ID] != size {
		argv := []string{"resize2fs", j.Device}
		if j.Filesystem == "xfs" {
			argv = []string{"xfs_growfs", j.MountPath}
		}
		if err := j.run(ctx, argv...); err != nil {
			return fmt.Errorf("its filesystem cannot be grown: %w", err)
		}
		if j.grown == nil {
			j.grown = map[int]int64{}
		}
		j.grown[j.ID] = size
	}
	if size < int64(j.SizeGB)*1e9 {
		return fmt.Errorf("Linode has it at %d GB, and the machine sees %d; a reboot shows the new size", j.SizeGB, size>>30) //nolint:staticcheck // A name.
	}
	return nil
}
