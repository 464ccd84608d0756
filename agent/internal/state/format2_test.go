package state

import (
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// The folder was written by the second release's agent, on a machine with a slot. Never regenerate it.
func TestOpensAFolderOfTheSecondRelease(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format2")); err != nil {
		t.Fatal(err)
	}
	store, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	got := store.Get()
	key, keyErr := x509.ParseECPrivateKey(got.Identity.Key)
	cert, certErr := x509.ParseCertificate(got.Identity.Certificate)
	if keyErr != nil || certErr != nil || !key.PublicKey.Equal(cert.PublicKey) {
		t.Fatalf("the identity is unusable: %v, %v", keyErr, certErr)
	}
	if got.Heartbeat() != time.Second || len(got.Cluster.Endpoints) != 1 || !got.Cluster.Frozen {
		t.Errorf("the cluster is %+v", got.Cluster)
	}
	work := got.Work
	if work.Apply.ID != work.Orders.Config.ID || work.Apply.Result.Outcome != host.OutcomeClean || !work.Converged || !work.WasReady {
		t.Errorf("the agent would run its configuration again: %+v", work)
	}
	if slot := work.Orders.Slot; slot.Name != "shop-db-0" || len(slot.Volumes) != 1 || !slot.Volumes[0].Attached {
		t.Errorf("the slot is %+v", slot)
	}
	if work.Checks.Revision != work.Orders.Revision || work.Lists["peers"].Content != "743dcb4977550cc1" || work.ListsAt.IsZero() {
		t.Errorf("the checks are %+v, and the discovery files %+v", work.Checks, work.Lists)
	}
}
