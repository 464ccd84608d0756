package volume

import (
	"os"
	"path/filepath"
	"testing"
)

const gigabyte = 1 << 30

func sparse(t *testing.T, size int64) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "disk"))
	if err == nil {
		t.Cleanup(func() { file.Close() })
		err = file.Truncate(size)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestOneByteMakesADeviceNotBlank(t *testing.T) {
	file := sparse(t, gigabyte)
	if zeros, err := blank(file.Name()); !zeros || err != nil {
		t.Fatalf("an empty device: %t, %v", zeros, err)
	}
	for _, at := range []int64{0, 16<<20 - 1, gigabyte / 2, gigabyte - 16<<20, gigabyte - 1} {
		_, _ = file.WriteAt([]byte{1}, at)
		if zeros, err := blank(file.Name()); zeros || err != nil {
			t.Errorf("a byte at %d: %t, %v", at, zeros, err)
		}
		_, _ = file.WriteAt([]byte{0}, at)
	}
}

func TestADeviceThatCannotBeReadIsNotBlank(t *testing.T) {
	for _, device := range []string{sparse(t, 0).Name(), filepath.Join(t.TempDir(), "absent"), t.TempDir()} {
		if zeros, err := blank(device); zeros || err == nil {
			t.Errorf("%s: %t, %v", device, zeros, err)
		}
	}
}
