package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// largeProgram ships a program at nearly the limit, which does not compress, through three servers.
func largeProgram(b *bench) {
	c := b.start(3, linodesim.Options{})
	c.apply(3, "")
	c.awaitReady()
	var before []usage
	for _, s := range c.Servers() {
		before = append(before, usageOf(s.PID()))
	}
	serversRise := func() (rise float64) {
		for i, s := range c.Servers() {
			rise = max(rise, usageOf(s.PID()).peak-before[i].rss)
		}
		return rise
	}
	noise := must(os.Create(c.write("program/noise", nil)))
	defer noise.Close()
	must(io.CopyN(noise, rand.Reader, 250*mib))
	c.write("program/apply", []byte("#!/bin/sh\n"))
	program := c.write("program.yaml", []byte("{apiVersion: skein.dev/v1, kind: ConfigBundle, metadata: {name: program}, spec: {engine: files, path: program}}"))

	took, peak := c.measure("skein", "apply", "-f", program)
	b.note("A 250 MiB program, from `apply` to a majority of three servers", "%.1f s", took)
	b.atMost("The same, the command's peak RSS", peak, 64, "%.0f MiB")
	took, _ = c.measure("skein", "plan", "-f", program)
	b.atMost("`plan` with that program unchanged", took, 2, "%.1f s")

	// A machine fetches and unpacks every bundle alike, so one that config names by its digest will do.
	digest := must(client.For[*v1.ConfigBundle](c.api).Get(c.ctx, "program")).Spec.Digest
	b.note("Three agents fetch and unpack it", "%.1f s", seconds(func() {
		c.apply(3, strings.NewReplacer("path: site", fmt.Sprintf("digest: %q", digest), "\n---", "\n  strategy: {soak: 0s}\n---").Replace(c.execBundle()))
		c.awaitReady()
	}))
	peak = 0
	for _, a := range c.Agents() {
		peak = max(peak, usageOf(a.PID()).peak)
	}
	b.atMost("The same, an agent's peak RSS", peak, 32, "%.0f MiB")

	backup := filepath.Join(c.Dir, "backup")
	took, peak = c.measure("skein", "cluster", "snapshot", backup)
	b.note("A backup with that program, and the command's peak RSS", "%.1f s, %.0f MiB", took, peak)
	b.atMost("Taking, copying, serving and backing it up, largest rise in a server's RSS", serversRise(), 32, "%.0f MiB")

	must(io.CopyN(noise, rand.Reader, 50*mib))
	b.atMost("Refusing a program of 300 MiB", seconds(func() {
		if out, _ := c.Command(c.ctx, "skein", "apply", "-f", program).CombinedOutput(); !strings.Contains(string(out), "256 MiB packed") {
			check(fmt.Errorf("the program is not refused for its size: %.300s", out))
		}
	}), 5, "%.1f s")

	server := c.Servers()[0]
	key := c.write("saved.key", must(os.ReadFile(filepath.Join(server.DataDir, "cluster.key"))))
	for _, s := range c.Servers() {
		s.Kill()
	}
	check(server.Wipe())
	took, peak = c.measure("skein-controld", "restore", "--config", server.ConfigFile, "--snapshot", backup, "--key-file", key, "--admin-config", c.AdminConfig)
	b.note("Restoring that backup, and its peak RSS", "%.1f s, %.0f MiB", took, peak)
}

// measure runs a program, and returns its seconds and its peak RSS in MiB.
func (c *cluster) measure(program string, args ...string) (took, peak float64) {
	var out bytes.Buffer
	cmd, start, ended := c.Command(c.ctx, program, args...), time.Now(), make(chan error)
	cmd.Stdout, cmd.Stderr = &out, &out
	check(cmd.Start())
	process := must(procfs.NewProc(cmd.Process.Pid))
	go func() { ended <- cmd.Wait() }()
	for {
		// The figure that a child leaves at its exit would include its parent's memory.
		if status, err := process.NewStatus(); err == nil {
			peak = max(peak, float64(status.VmHWM)/mib)
		}
		select {
		case err := <-ended:
			if err != nil {
				check(fmt.Errorf("%s %v: %w: %.300s", program, args, err, &out))
			}
			return time.Since(start).Seconds(), peak
		case <-time.After(10 * time.Millisecond):
		}
	}
}
