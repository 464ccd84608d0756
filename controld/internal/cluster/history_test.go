package cluster

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

var damageRounds = flag.Int("damage", 4, "how often to damage each file in each way")

var damages = map[string]func(*rand.Rand, []byte) []byte{
	"cut": func(r *rand.Rand, data []byte) []byte { return data[:r.IntN(len(data))] },
	"zeroed page": func(r *rand.Rand, data []byte) []byte {
		at := r.IntN(len(data)) &^ 4095
		clear(data[at:min(at+4096, len(data))])
		return data
	},
	"flipped bit": func(r *rand.Rand, data []byte) []byte {
		data[r.IntN(len(bytes.TrimRight(data, "\x00")))] ^= 1 << r.IntN(8)
		return data
	},
	"flipped bit in a page's head": func(r *rand.Rand, data []byte) []byte {
		data[min(r.IntN(len(bytes.TrimRight(data, "\x00")))&^4095+r.IntN(48), len(data)-1)] ^= 1 << r.IntN(8)
		return data
	},
}

func TestADamagedFileIsRefusedWithARemedyOrLosesNothing(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 1)
	for i := range 60 {
		if write(t, members...); i == 20 {
			must(t, members[0].raft.Snapshot().Error())
		}
	}
	// bbolt takes a damaged head for a torn write, and drops its last transaction. This one is spare.
	must(t, members[0].raft.Barrier(0).Error())
	members[0].stop()
	folder, want := members[0].Dir.Path(""), len(state.Blobs.List(members[0].Store.View()))

	files := map[string][]byte{}
	must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	for path, good := range files {
		for name, damage := range damages {
			for seed := range *damageRounds {
				must(t, os.WriteFile(path, damage(rand.New(rand.NewPCG(uint64(seed), 1)), slices.Clone(good)), 0o600))
				if err := openDamaged(folder, want); err != nil {
					t.Errorf("%s, %s, seed %d: %v", path, name, seed, err)
				}
			}
		}
		must(t, os.WriteFile(path, good, 0o600))
	}
}

func openDamaged(folder string, blobs int) error {
	var store *state.Store
	dir, err := datadir.Peek(folder)
	if err == nil {
		store, err = Replay(dir)
	}
	if err == nil {
		if got := len(state.Blobs.List(store.View())); got != blobs {
			return fmt.Errorf("it opened with %d of %d records", got, blobs)
		}
	} else if message := err.Error(); strings.Contains(message, "\n") || !strings.Contains(message, "backup") || !strings.Contains(message, folder) {
		return fmt.Errorf("want one line with the file and the remedy, got: %w", err)
	}
	return nil
}
