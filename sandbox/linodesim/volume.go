package linodesim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/each"
)

// The statuses of a volume.
const (
	VolumeCreating = "creating"
	VolumeActive   = "active"
	VolumeResizing = "resizing"

	// Only SetVolumeStatus gives these.
	VolumeKeyRotating    = "key_rotating"
	VolumeMigrating      = "migrating"
	VolumeOffline        = "offline"
	VolumeContactSupport = "contact_support"
)

// Volume is a Block Storage volume.
type Volume struct {
	ID                     int
	Account, Label, Region string
	Status                 string
	SizeGB                 int
	Tags                   []string
	// InstanceID is set from an attach until the end of a detach.
	InstanceID int
	// IOReady is true while that instance can use it.
	IOReady bool
	// Noisy is true if what has never been written reads as random bytes.
	Noisy bool
}

// Device is where an instance finds the volume, from its next attach or boot.
func (v Volume) Device() string { return "/dev/disk/by-id/scsi-0Linode_Volume_" + v.Label }

type volume struct {
	Volume
	created, listedFrom time.Time
	detaching           bool
}

// VolumeBackend is a Backend whose instances have real disks. Its calls come in
// order with those about the instance.
type VolumeBackend interface {
	// Plug gives an instance a volume, at the size that it has now. The instance
	// sees no later size or label until the volume is plugged again.
	Plug(Instance, Volume)
	Unplug(Instance, Volume)
}

// Volumes returns every volume, by rising id.
func (s *Sim) Volumes() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	return each.Map(s.kept.volumes, func(v *volume) Volume { return v.Volume })
}

// AddVolume adds an active, unattached volume that no client created. Empty fields get defaults.
func (s *Sim) AddVolume(spec Volume) Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec.ID, spec.Status, spec.Account = s.nextID(), VolumeActive, cmp.Or(spec.Account, DefaultAccount)
	spec.Region, spec.SizeGB = cmp.Or(spec.Region, "us-ord"), cmp.Or(spec.SizeGB, defaultVolumeGB)
	s.kept.volumes = append(s.kept.volumes, &volume{Volume: spec, created: time.Now()})
	return spec
}

// DeleteVolume removes a volume at once, attached or not, with no call in the ledger.
func (s *Sim) DeleteVolume(id int) error { return s.meddleWithVolume(id, s.removeVolume) }

// SetVolumeStatus gives a volume any status, with no call in the ledger.
func (s *Sim) SetVolumeStatus(id int, status string) error {
	return s.meddleWithVolume(id, func(v *volume) { v.Status = status })
}

// SetVolumeLabel renames a volume, with no call in the ledger.
func (s *Sim) SetVolumeLabel(id int, label string) error {
	return s.meddleWithVolume(id, func(v *volume) { v.Label = label })
}

func (s *Sim) meddleWithVolume(id int, change func(*volume)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.findVolume(id)
	if v == nil {
		return fmt.Errorf("there is no volume %d", id)
	}
	change(v)
	return nil
}

func (s *Sim) findVolume(id int) *volume {
	v, _ := each.Find(s.kept.volumes, func(v *volume) bool { return v.ID == id })
	return v
}

func (s *Sim) removeVolume(v *volume) {
	s.unplug(v)
	v.InstanceID = 0
	s.kept.volumes = slices.DeleteFunc(s.kept.volumes, func(other *volume) bool { return other == v })
}

func (s *Sim) volumesOf(in *instance) []*volume {
	return slices.DeleteFunc(slices.Clone(s.kept.volumes), func(v *volume) bool { return v.InstanceID != in.ID })
}

func (s *Sim) plug(v *volume, in *instance) {
	if v.InstanceID == in.ID && !v.detaching && !v.IOReady && in.Status != StatusDeleting {
		v.IOReady = true
		s.tellDisks(in, v, VolumeBackend.Plug)
	}
}

func (s *Sim) unplug(v *volume) {
	if in := s.find(v.InstanceID); in != nil && v.IOReady {
		s.tellDisks(in, v, VolumeBackend.Unplug)
	}
	v.IOReady = false
}

func (s *Sim) tellDisks(in *instance, v *volume, call func(VolumeBackend, Instance, Volume)) {
	host, disk := in.Instance, v.Volume
	s.notify(&in.backend, func(b Backend) {
		if disks, ok := b.(VolumeBackend); ok {
			call(disks, host, disk)
		}
	})
}

func (s *Sim) detach(v *volume, delay time.Duration) {
	s.unplug(v)
	if !v.detaching {
		v.detaching = true
		s.after(delay, func() { v.InstanceID, v.detaching = 0, false })
	}
}
