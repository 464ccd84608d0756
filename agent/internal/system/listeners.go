package system

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// Stranger names who listens on a local port, unless that is the given process, one of its
// descendants or one of its group. It is empty too if the kernel shows no listener.
func Stranger(address net.IP, port, pid int) string {
	sockets := slices.Concat(listeners("/proc/net/tcp", address, port), listeners("/proc/net/tcp6", address, port))
	holds := func(process procfs.Proc) bool {
		targets, _ := process.FileDescriptorTargets() // It may have ended, or be another user's.
		return slices.ContainsFunc(targets, func(target string) bool { return slices.Contains(sockets, target) })
	}
	all, err := procfs.AllProcs()
	if len(sockets) == 0 || err != nil {
		return ""
	}
	// The application is likely to be among the newest.
	slices.SortFunc(all, func(a, b procfs.Proc) int { return b.PID - a.PID })
	if slices.ContainsFunc(all, func(process procfs.Proc) bool { return belongs(process.PID, pid) && holds(process) }) {
		return ""
	}
	if i := slices.IndexFunc(all, holds); i >= 0 {
		name, _ := all[i].Comm()
		return name
	}
	return "another user's process"
}

func belongs(process, leader int) bool {
	for leader != 0 && process > 1 {
		found, err := procfs.NewProc(process)
		if err != nil {
			break
		}
		stat, err := found.Stat()
		if err != nil {
			break
		}
		if process == leader || stat.PGRP == leader {
			return true
		}
		process = stat.PPID
	}
	return false
}

// listeners returns the sockets that would take a connection to the port, as a process's descriptors name them.
// They come first in the table. procfs would read on through every connection, which is slow on a busy machine.
func listeners(table string, address net.IP, port int) (sockets []string) {
	const listening, localField, stateField, inodeField = "0A", 1, 3, 9
	file, err := os.Open(table)
	if err != nil {
		return nil // IPv6 may be off.
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inodeField || fields[stateField] != listening {
			break
		}
		words, found := strings.CutSuffix(fields[localField], fmt.Sprintf(":%04X", port))
		local, _ := hex.DecodeString(words)
		for word := range slices.Chunk(local, 4) {
			if found {
				binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
			}
		}
		if found && (net.IP(local).IsUnspecified() || address.Equal(local)) {
			sockets = append(sockets, "socket:["+fields[inodeField]+"]")
		}
	}
	return sockets
}
