package control

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// churn rewrites one object until the server has compacted its log again.
func (c cluster) churn(s *rig.Server) {
	c.t.Helper()
	who, before := c.admin(), c.snapshots(s)
	for i := 0; c.snapshots(s) == before; i++ {
		c.Must(who.send(s.APIAddress(), "PATCH "+objects+"/secrets/churned", fmt.Sprintf(`{"metadata":{"annotations":{"n":"%d"}}}`, i)).is(200))
		if i == 600 { // Enough for a compaction, which comes within seconds.
			c.eventually(func() error { return equal("compacted", c.snapshots(s) != before, true) })
		}
	}
}

func (c cluster) snapshots(s *rig.Server) string {
	names, err := filepath.Glob(filepath.Join(s.DataDir, "snapshots", "*[0-9]"))
	c.Must(err)
	return fmt.Sprint(names)
}

// F16.
func TestTheLogLevelsOffAndAServerFarBehindCatchesUp(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	behind := c.Followers()[0]
	c.StopServers(behind)
	s := c.Leader()
	c.write("churned", 4<<10)
	size := func() int64 {
		info, err := os.Stat(filepath.Join(s.DataDir, "raft.db"))
		c.Must(err)
		return info.Size()
	}
	c.churn(s)
	c.churn(s)
	level := size()
	c.churn(s)
	c.Must(equal("the size of raft.db", size(), level))

	c.write("last", 1)
	c.StartServers(behind)
	c.Must(c.admin().send(behind.APIAddress(), "GET "+objects+"/secrets/last", "").is(200))
}

func TestAServerWithoutAQuorumStartsFromItsLatestWrites(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	revoked := c.addUser("former", "viewer")
	c.skein("user revoke former")
	kept := c.addUser("present", "viewer")
	c.write("last", 1)
	for _, s := range c.Servers() {
		s.Kill()
	}
	c.Must(c.Servers()[0].Start(c.Context()))
	c.Must(mentions(c.as(kept, "cluster status").Stdout, "1 of 2 healthy", "no quorum"))
	c.expect(c.as(revoked, "cluster status"), 1, "revoked")
}

func TestAServerWithDamagedFilesRefusesToStart(t *testing.T) {
	c := start(t, harness.Options{})
	s := c.Servers()[0]
	c.write("kept", 1)
	c.StopServers(s)
	states, err := filepath.Glob(filepath.Join(s.DataDir, "snapshots", "*", "state.bin"))
	c.Must(err)
	for _, damage := range []struct {
		path   string
		change func([]byte) []byte
		want   string
	}{
		{filepath.Join(s.DataDir, "raft.db"), func([]byte) []byte { return nil }, "is missing or empty"},
		{filepath.Join(s.DataDir, "raft.db"), func(data []byte) []byte { return data[:3<<12] }, "raft.db is damaged (it is cut short"},
		{filepath.Join(s.DataDir, "raft.db"), func(data []byte) []byte { return append(data[:2<<12:2<<12], make([]byte, len(data))...) }, "raft.db is damaged"},
		{filepath.Join(filepath.Dir(states[0]), "meta.json"), func(data []byte) []byte { return data[:20] }, "meta.json cannot be read"},
		{states[0], func(data []byte) []byte { return data[:len(data)-1] }, "is damaged"},
		{filepath.Join(s.DataDir, "identity"), func(data []byte) []byte { return append([]byte{9}, data[1:]...) }, "has format 9"},
		{filepath.Join(s.DataDir, "cluster.key"), func([]byte) []byte { return fmt.Appendf(nil, "%064d", 0) }, "wrong cluster key"},
	} {
		good := c.read(damage.path)
		c.Must(os.WriteFile(damage.path, damage.change(good), 0o600))
		result := c.controld(s, "run")
		c.expect(result, 1, damage.want, "backup")
		c.Must(equal("at most five lines", strings.Count(result.Stdout+result.Stderr, "\n") <= 5, true))
		c.Must(os.WriteFile(damage.path, good, 0o600))
	}
	c.StartServers(s)
	c.skein("get secret kept")
}

func TestADamagedHeaderPageCostsNoWrite(t *testing.T) {
	c := start(t, harness.Options{})
	s := c.Servers()[0]
	log := filepath.Join(s.DataDir, "raft.db")
	damage := func(data []byte, page, pageSize int, wipe bool) {
		data = slices.Clone(data)
		if data[page*pageSize+64] ^= 1; wipe {
			clear(data[page*pageSize:][:pageSize])
		}
		c.Must(os.WriteFile(log, data, 0o600))
	}
	c.write("last", 1)
	s.Kill()
	good := c.read(log)
	for i := range 4 {
		damage(good, i%2, os.Getpagesize(), i >= 2)
		c.StartServers(s)
		c.skein("get secret last")
		s.Kill()
	}
	c.Must(equal("warnings", strings.Count(c.logs(), "a header page of the Raft log was damaged"), 4))

	// The previous release kept no copy, so nothing shows whether its last write is lost.
	for page := range 2 {
		c.Must(s.Wipe())
		c.unpack("testdata/format2", s)
		damage(c.read(log), page, 4096, false)
		for range 2 { // A refusal must not mend the page.
			c.expect(c.controld(s, "run"), 1, "raft.db is damaged (a header page is unreadable", "restore a backup")
		}
	}
}
