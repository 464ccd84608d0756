package backup

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestALargeBackupGoesInPartsAndAFailureLeavesNone(t *testing.T) {
	var failing, aborted atomic.Bool
	var largest atomic.Int64
	target := bucket(t, "backups", time.Minute, func(w http.ResponseWriter, r *http.Request) bool {
		largest.Store(max(largest.Load(), r.ContentLength))
		if r.Method == http.MethodDelete && r.URL.Query().Has("uploadId") {
			aborted.Store(true)
		}
		fail := failing.Load() && r.URL.Query().Get("partNumber") == "2"
		if fail {
			must(io.Copy(io.Discard, r.Body))
			w.WriteHeader(http.StatusInternalServerError)
		}
		return fail
	})
	target.partBytes = 400_000
	want := must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 1<<20)))
	write := func(w io.Writer) error {
		_, err := w.Write(want)
		return err
	}
	must(target.Save(t.Context(), "whole", write))
	stored := must(target.Open(t.Context(), "whole"))
	defer stored.Close()
	if got := must(io.ReadAll(stored)); !bytes.Equal(got, want) || largest.Load() != target.partBytes {
		t.Errorf("stored %d bytes, in requests of up to %d", len(got), largest.Load())
	}

	failing.Store(true)
	if _, err := target.Save(t.Context(), "broken", write); err == nil || !strings.Contains(err.Error(), "part 2") || !aborted.Load() {
		t.Errorf("got %v, and the upload was ended: %t", err, aborted.Load())
	}
	if names := must(target.List(t.Context())); !slices.Equal(names, []string{"whole"}) {
		t.Errorf("the bucket holds %q", names)
	}
}
