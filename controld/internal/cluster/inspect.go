package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/internal/text"
)

// bbolt trusts its file. Damage makes it fault, recurse without end or panic in
// a goroutine of its own, and no recover catches those. So a copy of this
// program reads the file first.
const (
	inspectVariable = "SKEIN_INSPECT_RAFT_LOG"
	// inspectHeap is far above what the page numbers of any real log take.
	inspectHeap = 256 << 20
)

func init() {
	path := os.Getenv(inspectVariable)
	if path == "" {
		return
	}
	debug.SetMaxStack(16 << 20)
	end := func(err error) {
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	go func() {
		for memory := new(runtime.MemStats); memory.HeapAlloc < inspectHeap; runtime.ReadMemStats(memory) {
			time.Sleep(10 * time.Millisecond)
		}
		end(errors.New("its pages form a loop"))
	}()
	end(readPages(path))
}

func readPages(path string) error {
	sound, err := headersAreSound(path)
	if err != nil {
		return err
	}
	// Check fails at a header page that was wiped. Rebuilding the free list checks the other pages as well.
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: !sound})
	if err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) error {
		if info, err := os.Stat(path); err == nil && info.Size() < tx.Size() {
			return fmt.Errorf("it is cut short, at %d of %d bytes", info.Size(), tx.Size())
		}
		if sound {
			if err := <-tx.Check(); err != nil {
				return err
			}
		}
		if tx.Bucket([]byte("logs")) == nil || tx.Bucket([]byte("conf")) == nil { // raft-boltdb would make empty ones.
			return errors.New("a part of it is missing")
		}
		var scratch []byte
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				scratch = append(append(scratch[:0], key...), value...) // This faults if they lie outside the file.
				return nil
			})
		})
	})
}

// inspect returns an error unless bbolt can safely open the file.
func inspect(path string) error {
	file, err := os.Open(path) // A file that may not be read is not a damaged one.
	if err != nil {
		return err
	}
	file.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), inspectVariable+"="+path, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran && exit.Exited() {
		cause, _, _ := strings.Cut(string(out), "\n")
		if cause == "" {
			cause = "its pages are inconsistent"
		}
		return damaged(path, errors.New(cause))
	} else if err != nil {
		return fmt.Errorf("check %s: %w", path, err)
	}
	return nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%s); %s", path, text.Line(cause.Error(), 150), datadir.ReplaceAdvice)
}
