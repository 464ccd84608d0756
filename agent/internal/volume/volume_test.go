package volume

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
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
	if is, err := blank(file.Name(), zeros); !is || err != nil {
		t.Fatalf("an empty device: %t, %v", is, err)
	}
	for _, at := range []int64{0, 16<<20 - 1, gigabyte / 2, gigabyte - 16<<20, gigabyte - 1} {
		_, _ = file.WriteAt([]byte{1}, at)
		if is, err := blank(file.Name(), zeros); is || err != nil {
			t.Errorf("a byte at %d: %t, %v", at, is, err)
		}
		_, _ = file.WriteAt([]byte{0}, at)
	}
}

func TestADeviceThatCannotBeReadIsNotBlank(t *testing.T) {
	for _, device := range []string{sparse(t, 0).Name(), filepath.Join(t.TempDir(), "absent"), t.TempDir()} {
		if is, err := blank(device, noise); is || err == nil {
			t.Errorf("%s: %t, %v", device, is, err)
		}
	}
}

func fillWithNoise(file *os.File, size int) {
	noise := make([]byte, size)
	_, _ = rand.Read(noise)
	_, _ = file.WriteAt(noise, 0)
}

func TestNoiseIsBlankAndDataInItIsNot(t *testing.T) {
	for name, data := range map[string][]byte{"nothing": nil, "a sector of zeros": make([]byte, 512), "text": bytes.Repeat([]byte("a row of text\n"), 40)} {
		file := sparse(t, 40<<20)
		fillWithNoise(file, 40<<20)
		_, _ = file.WriteAt(data, 3<<20)
		if is, err := blank(file.Name(), noise); is != (data == nil) || err != nil {
			t.Errorf("%s: %t, %v", name, is, err)
		}
	}
}

func TestARenamedVolumeIsWhereTheKernelHasIt(t *testing.T) {
	a, b, absent := sparse(t, 1).Name(), sparse(t, 1).Name(), filepath.Join(t.TempDir(), "absent")
	for name, c := range map[string]struct {
		ordered []agentproto.Volume
		device  string
		moved   []string
	}{
		"before the boot":               {[]agentproto.Volume{{Device: a, NextDevice: absent}}, a, nil},
		"after it":                      {[]agentproto.Volume{{Device: absent, NextDevice: b}}, b, []string{b}},
		"a clone has its former label":  {[]agentproto.Volume{{Device: a, NextDevice: b}}, b, []string{b}},
		"it has another's former label": {[]agentproto.Volume{{Device: a, NextDevice: b}, {Device: b, NextDevice: a}}, a, nil},
	} {
		if got, moved := Locate(c.ordered); got[0].Device != c.device || !slices.Equal(moved, c.moved) || Unseen(got) {
			t.Errorf("%s: %+v, %v", name, got, moved)
		}
	}
	if !Unseen([]agentproto.Volume{{Device: absent}}) {
		t.Error("a device that is absent was seen")
	}
}
