package boot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/disk"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// shelf holds the agent packages that a server offers. User data names them by
// hash and cannot be changed, so copies outlast the upgrade that replaces them.
type shelf struct {
	// current go into new user data.
	current []Package
	// paths has those and the retired ones, by hash.
	paths map[string]string
	// retired lists the files that only older user data names.
	retired []string
	// agent is the highest version among the current packages, with all of that version.
	agent plan.Offer
}

var packageSuffixes = []struct{ suffix, format, arch string }{
	{"_amd64.deb", "deb", "amd64"}, {"_arm64.deb", "deb", "arm64"}, {".x86_64.rpm", "rpm", "amd64"}, {".aarch64.rpm", "rpm", "arm64"},
}

// newShelf leaves out what it cannot read, and Supplier.Warning then says so.
func newShelf(installed, kept string) *shelf {
	s := &shelf{paths: map[string]string{}, agent: plan.Offer{Version: version.String(), Digests: map[string]string{}}}
	copies, _ := os.ReadDir(kept) // There is none before the first start.
	for _, entry := range copies {
		path := filepath.Join(kept, entry.Name())
		if sum, err := hashFile(path); err == nil {
			s.paths[sum], s.retired = path, append(s.retired, path)
		}
	}
	entries, _ := os.ReadDir(installed)
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return comparePackages(a.Name(), b.Name()) })
	for _, kind := range packageSuffixes {
		for _, entry := range slices.Backward(entries) {
			if !strings.HasPrefix(entry.Name(), "skein-agent") || !strings.HasSuffix(entry.Name(), kind.suffix) {
				continue
			}
			path := filepath.Join(installed, entry.Name())
			if sum, err := hashFile(path); err == nil {
				s.offer(Package{Format: kind.format, Arch: kind.arch, SHA256: sum}, path, kept)
				v := versionOf(entry.Name())
				if len(s.current) == 1 || plan.Older(s.agent.Version, v) {
					s.agent = plan.Offer{Version: v, Digests: map[string]string{}}
				}
				if v == s.agent.Version {
					s.agent.Digests[kind.format+"-"+kind.arch] = sum
				}
				break
			}
		}
	}
	return s
}

// packageName matches skein-agent_1.2.0~rc1-1_amd64.deb and skein-agent-1.2.0~rc1-1.x86_64.rpm.
var packageName = regexp.MustCompile(`^skein-agent[-_]([0-9][^-_]*)(?:-([0-9]+)[^-_]*?)?(_a|\.x86|\.aarch)`)

// versionOf takes a package with no version in its name for this server's own.
func versionOf(file string) string {
	if match := packageName.FindStringSubmatch(file); match != nil {
		return strings.ReplaceAll(match[1], "~", "-")
	}
	return version.String()
}

// comparePackages orders files by their versions, and then by the package's own release number.
func comparePackages(a, b string) int {
	release := func(file string) (n int) {
		if match := packageName.FindStringSubmatch(file); match != nil {
			n, _ = strconv.Atoi(match[2]) // None is zero.
		}
		return n
	}
	switch {
	case plan.Older(versionOf(a), versionOf(b)):
		return -1
	case plan.Older(versionOf(b), versionOf(a)):
		return 1
	}
	return cmp.Compare(release(a), release(b))
}

func (s *shelf) offer(p Package, path, kept string) {
	if s.paths[p.SHA256] == "" {
		// On a full disk, the installed file still serves until the next upgrade.
		if to := filepath.Join(kept, p.SHA256); copyFile(path, to) == nil {
			path = to
		}
		s.paths[p.SHA256] = path
	}
	s.current = append(s.current, p)
	s.retired = slices.DeleteFunc(s.retired, func(old string) bool { return old == s.paths[p.SHA256] })
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o700)); err != nil {
		return err
	}
	defer source.Close()
	return disk.Replace(to, 0o600, func(file *os.File) error {
		_, err := io.Copy(file, source)
		return err
	})
}

// clockSlack allows for the clock of the server that stamped a machine.
const clockSlack = 10 * time.Minute

// mayNeedRetired reports whether a machine that has yet to enrol could have
// been given its user data before every server was upgraded.
func mayNeedRetired(machines []*v1.Machine, upgradedAt time.Time) bool {
	return slices.ContainsFunc(machines, func(m *v1.Machine) bool {
		return m.Status.Agent == nil && m.CreationTimestamp.Time.Before(upgradedAt.Add(clockSlack))
	})
}

// RetirePackages deletes the packages of earlier releases once no machine can need them.
func (b *Supplier) RetirePackages(ctx context.Context, node *cluster.Node) {
	retired, upgradedAt := b.shelf().retired, time.Now()
	for len(retired) > 0 {
		if !backoff.Sleep(ctx, b.config.Timing.Inventory.Std()) {
			return
		}
		if slices.ContainsFunc(node.Servers(ctx), func(s v1.ServerStatus) bool { return s.Version != version.String() }) {
			upgradedAt = time.Now()
		} else if view, err := node.Sync(ctx); err == nil && !mayNeedRetired(state.Machines.List(view), upgradedAt) {
			break
		}
	}
	for _, path := range retired {
		if err := os.Remove(path); err != nil {
			node.Log.Warn("cannot delete an old agent package", "error", err)
		}
	}
}
