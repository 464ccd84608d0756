// Package backup owns scheduled backups: the places that they go to, their
// names, and the leader's schedule. Package snapshot owns what is in one.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"
)

// Target is a folder or a bucket.
type Target interface {
	fmt.Stringer
	// Save stores what write gives, and reads it back. After a failure, no file
	// has the name. Write may be called twice, and must give as many bytes each time.
	Save(ctx context.Context, name string, write func(io.Writer) error) (size int64, err error)
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// List names the files directly in the target.
	List(ctx context.Context) ([]string, error)
	Delete(ctx context.Context, name string) error
}

// Name sorts by time, and says whose backup it is.
func Name(cluster string, at time.Time) string {
	return "skein-" + cluster + "-" + at.UTC().Format("20060102T150405.000Z") + ".snap"
}

var named = regexp.MustCompile(`^skein-([0-9a-f]+)-\d{8}T\d{6}\.\d{3}Z\.snap$`)

// clusterOf is empty for a name that is not a backup's.
func clusterOf(name string) string {
	if parts := named.FindStringSubmatch(name); parts != nil {
		return parts[1]
	}
	return ""
}

// retention says which of a cluster's backups stay.
type retention struct {
	// newest is how many stay for their age alone.
	newest int
	// before, unless zero, keeps all from before it too.
	before time.Time
	// firstLacking names each backup that was the first to lack a bundle. The one
	// before it stays, since that may have the last copy.
	firstLacking []string
}

// surplus returns the backups of a cluster that may go. The one just saved
// always stays, whatever an earlier leader's clock said.
func surplus(names []string, saved string, keep retention) []string {
	others := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return name == saved || clusterOf(name) != clusterOf(saved) })
	var held []string
	for _, name := range keep.firstLacking {
		if i, _ := slices.BinarySearch(others, name); i > 0 {
			held = append(held, others[i-1])
		}
	}
	// The time is stored in whole seconds.
	firstFree := Name(clusterOf(saved), keep.before.Add(time.Second))
	return slices.DeleteFunc(others[:max(0, len(others)-(keep.newest-1))], func(name string) bool { return name < firstFree || slices.Contains(held, name) })
}

func prune(ctx context.Context, t Target, saved string, keep retention) error {
	names, err := t.List(ctx)
	for _, name := range surplus(names, saved, keep) {
		if err == nil {
			err = t.Delete(ctx, name)
		}
	}
	return err
}

// Newest names the latest backup in a target that holds only one cluster's.
func Newest(ctx context.Context, t Target) (string, error) {
	names, err := t.List(ctx)
	if err != nil {
		return "", err
	}
	names = slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return clusterOf(name) == "" })
	if len(names) == 0 {
		return "", fmt.Errorf("%s holds no scheduled backup; check the path, or name a file", t)
	}
	last := names[len(names)-1]
	if clusterOf(names[0]) != clusterOf(last) {
		return "", fmt.Errorf("%s holds backups of several clusters, such as %s and %s; name one file", t, names[0], last)
	}
	return last, nil
}

// measure is the size and the hash of a file.
type measure struct {
	size int64
	sum  []byte
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// measured passes what write gives on to w.
func measured(w io.Writer, write func(io.Writer) error) (measure, error) {
	hash, size := sha256.New(), counter(0)
	buffered := bufio.NewWriterSize(io.MultiWriter(w, hash, &size), 256<<10)
	err := write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	return measure{int64(size), hash.Sum(nil)}, err
}

// verify reads a file back from where it was stored.
func (m measure) verify(ctx context.Context, t Target, name string) error {
	stored, err := t.Open(ctx, name)
	if err == nil {
		defer stored.Close()
		hash := sha256.New()
		if _, err = io.Copy(hash, stored); err == nil && !bytes.Equal(hash.Sum(nil), m.sum) {
			err = errors.New("it differs from what was written")
		}
	}
	if err != nil {
		return fmt.Errorf("read it back: %w", err)
	}
	return nil
}
