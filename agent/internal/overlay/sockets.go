package overlay

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	systemBus = "/run/dbus/system_bus_socket"
	// nobody may ask systemd anything, and order nothing.
	nobody = 65534
)

// commandsSystemd reports whether root could start or stop a unit through a socket.
func commandsSystemd(path string) bool {
	return within(path, "/run/systemd", "/run/dbus", "/run/udev", "/run/user", "/run/snapd.socket") &&
		!within(path, "/run/systemd/journal", "/run/systemd/resolve", "/run/systemd/userdb")
}

// passSockets lets a run ask a database, as it can over TCP. Seen through an
// overlay, a socket refuses connections, and the run would report false changes.
func (r *replica) passSockets() {
	table, _ := os.ReadFile("/proc/net/unix") // A kernel without it has no sockets.
	seen := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		_, name, named := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !named || seen[name] {
			continue
		}
		seen[name] = true
		path, err := filepath.EvalSymlinks("/" + name)
		if err != nil || commandsSystemd(path) {
			continue
		}
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = unix.Mount(path, r.root+path, "", unix.MS_BIND, "") // It may have gone since.
		}
	}
}

// relay stands in for the system bus, and speaks to the real one as nobody.
type relay struct{ failed atomic.Pointer[error] }

func (r *replica) relayBus() (*relay, error) {
	if _, err := os.Stat(systemBus); err != nil {
		return nil, fmt.Errorf("it asks systemd through D-Bus, so install and start dbus (%w)", err)
	}
	space, err := os.Open(r.space)
	if err != nil {
		return nil, err
	}
	defer space.Close()
	path := fmt.Sprintf("/proc/self/fd/%d/bus", space.Fd()) // A socket's name must be short.
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(os.Chmod(path, 0o666), unix.Mount(path, r.root+systemBus, "", unix.MS_BIND, "")); err != nil {
		return nil, fmt.Errorf("mount %s: %w", systemBus, err)
	}
	bus := &relay{}
	go bus.serve(listener)
	return bus, nil
}

// failure is set if a question went unanswered, which its asker may have taken for a no.
func (b *relay) failure() error {
	if err := b.failed.Load(); err != nil {
		return fmt.Errorf("the dry run could not ask systemd: %w", *err)
	}
	return nil
}

func (b *relay) serve(listener net.Listener) {
	// The bus believes the thread that connects. The raw calls change only this one, which ends with the goroutine.
	runtime.LockOSThread()
	defer listener.Close()
	_, _, groups := unix.RawSyscall(unix.SYS_SETGROUPS, 0, 0, 0)
	_, _, group := unix.RawSyscall(unix.SYS_SETRESGID, nobody, nobody, nobody)
	_, _, user := unix.RawSyscall(unix.SYS_SETRESUID, 0, nobody, 0)
	if errno := cmp.Or(groups, group, user); errno != 0 {
		b.failed.Store(new(os.NewSyscallError("become nobody", errno)))
		return
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			b.failed.Store(&err)
			return
		}
		server, err := net.Dial("unix", systemBus)
		if err != nil {
			b.failed.Store(&err)
			_ = client.Close()
			continue
		}
		go func() {
			_, _ = io.Copy(client, server) // Either side may hang up.
			_ = client.Close()
		}()
		go func() {
			forward(server, bufio.NewReader(client))
			_ = server.Close()
		}()
	}
}

// claim is where a client says which user it is. The bus refuses any but the relay's.
var claim = regexp.MustCompile(`^(\x00?AUTH EXTERNAL|DATA) [0-9a-fA-F]+`)

func forward(server io.Writer, client *bufio.Reader) {
	for line := ""; line != "BEGIN\r\n"; {
		var err error
		if line, err = client.ReadString('\n'); err != nil {
			return
		}
		if _, err := io.WriteString(server, claim.ReplaceAllString(line, fmt.Sprintf("${1} %x", strconv.Itoa(nobody)))); err != nil {
			return
		}
	}
	_, _ = io.Copy(server, client) // Either side may hang up.
}
