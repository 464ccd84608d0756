package v1

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Slots says what each of a fleet's slots owns.
type Slots struct {
	// Volumes are Block Storage volumes. Each slot has its own.
	Volumes []Volume `json:"volumes,omitempty"`
	// ReservedIP gives each slot a public IPv4 address that all its machines have in turn.
	ReservedIP bool `json:"reservedIP,omitempty"`
	// DNS keeps an A record for each slot, under the slot's name.
	DNS *DNS `json:"dns,omitempty"`
}

// Volume returns the volume with this name, or nil.
func (s *Slots) Volume(name string) *Volume {
	if i := slices.IndexFunc(s.Volumes, func(v Volume) bool { return v.Name == name }); i >= 0 {
		return &s.Volumes[i]
	}
	return nil
}

// Volume describes one volume of each slot.
type Volume struct {
	// Name tells it from the slot's other volumes. Commands get its device as SKEIN_VOLUME_ and this name in capitals.
	Name string `json:"name"`
	// SizeGB is from 10 to 10240. Raising it drains each machine in turn; it cannot be lowered.
	SizeGB int `json:"sizeGB"`
	// MountPath is an empty or absent folder to mount it on. Left out, the volume is only attached.
	MountPath string `json:"mountPath,omitempty"`
	// Filesystem is ext4 (the default) or xfs. It needs mountPath, and cannot be changed.
	Filesystem string `json:"filesystem,omitempty"`
}

// DNS names a domain that Linode serves.
type DNS struct {
	// DomainID is the domain's id.
	DomainID int `json:"domainID"`
	// TTL is in seconds. Linode rounds it up to 30, 120, 300, 3600 and so on. Default 30.
	TTL int `json:"ttl,omitempty"`
}

// Slot is a place in a fleet that outlives its machines, and owns their volumes,
// address and DNS name. Its fleet creates it, and only an operator deletes it.
type Slot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is what the slot is to own. Its fleet writes it.
	Spec SlotSpec `json:"spec"`
	// Status is the observed state. Skein writes it.
	Status SlotStatus `json:"status,omitzero"`
}

// SlotSpec is what one slot is to own.
type SlotSpec struct {
	// Ordinal is the number in its name.
	Ordinal int `json:"ordinal"`
	// Region is where its machines run. It never changes.
	Region string `json:"region"`
	// Retained is true if its fleet has been scaled below it, or deleted.
	Retained bool `json:"retained,omitempty"`
	Slots    `json:",inline"`
}

// SlotStatus is what a slot owns.
type SlotStatus struct {
	// Machine is the machine that holds it.
	Machine string `json:"machine,omitempty"`
	// Volumes are its volumes.
	Volumes []VolumeStatus `json:"volumes,omitempty"`
	// Address is its reserved address.
	Address *AddressStatus `json:"address,omitempty"`
	// Record is its DNS record.
	Record *RecordStatus `json:"record,omitempty"`
	// MonthlyCost is the price of its volumes and address in US dollars, without its machine. It is absent while Linode's prices are unknown.
	MonthlyCost *float64 `json:"monthlyCost,omitempty"`
	// Waiting says what holds the slot back.
	Waiting []Wait `json:"waiting,omitempty"`
}

// Volume returns what is known of the volume with this name, which may be nothing.
func (s *SlotStatus) Volume(name string) VolumeStatus {
	if i := slices.IndexFunc(s.Volumes, func(v VolumeStatus) bool { return v.Name == name }); i >= 0 {
		return s.Volumes[i]
	}
	return VolumeStatus{Name: name}
}

// VolumeStatus is what is known of one volume.
type VolumeStatus struct {
	// Name is its name in the fleet's spec.
	Name string `json:"name"`
	// Label is its label at Linode. It is recorded before the create, so that the volume can always be found.
	Label string `json:"label,omitempty"`
	// Asked is true while a create may have taken effect unseen.
	Asked bool `json:"asked,omitempty"`
	// ID is the volume's id, once found.
	ID int `json:"id,omitempty"`
	// SizeGB is its size at Linode.
	SizeGB int `json:"sizeGB,omitempty"`
	// State is Linode's status for it, such as active.
	State string `json:"state,omitempty"`
	// Device is its path on the machine.
	Device string `json:"device,omitempty"`
	// NextDevice is the path that it has from the machine's next boot, if it has been renamed.
	NextDevice string `json:"nextDevice,omitempty" level:"3"`
	// InstanceID is the instance that it is attached to.
	InstanceID int `json:"instanceID,omitempty"`
	// Usable is true once Linode says that the instance can read and write it.
	Usable bool `json:"usable,omitempty"`
	// Detaching is true while a detach may take effect.
	Detaching bool `json:"detaching,omitempty"`
	// Used is set before any workload can write to it. From then on it is never formatted.
	Used bool `json:"used,omitempty"`
	// MadeInEpoch is the cluster's epoch in which Skein created it, for as long as nothing else can have written to it. A restore begins another epoch.
	MadeInEpoch int64 `json:"madeInEpoch,omitempty" level:"3"`
	// AskedAt is when its create was first asked for, until it is found. An older volume is not the one that Skein made.
	AskedAt *metav1.MicroTime `json:"askedAt,omitempty" level:"3"`
	// Missing is true while Linode answers 404 for it.
	Missing bool `json:"missing,omitempty"`
}

// AddressStatus is what is known of a reserved address.
type AddressStatus struct {
	// IPv4 is the address. It is empty while a request for one may have taken effect unseen.
	IPv4 string `json:"ipv4,omitempty"`
	// Assigned is true while an instance, or anything else, has it.
	Assigned bool `json:"assigned,omitempty"`
	// Missing is true while Linode answers 404 for it.
	Missing bool `json:"missing,omitempty"`
}

// RecordStatus is the A record that Skein made.
type RecordStatus struct {
	// DomainID is its domain's id.
	DomainID int `json:"domainID"`
	// ID is the record's id. It is absent while a create may have taken effect unseen.
	ID int `json:"id,omitempty"`
	// Target is the address that it gives.
	Target string `json:"target"`
	// TTL is what was last asked for, in seconds.
	TTL int `json:"ttl,omitempty"`
}

// SlotName names a fleet's slot.
func SlotName(fleet string, ordinal int) string { return fleet + "-" + strconv.Itoa(ordinal) }

// Ordinal returns the number of the slot that a machine holds, or -1 if it holds none.
func (m *Machine) Ordinal() int {
	name := m.Labels[LabelSlot]
	if name == "" {
		return -1
	}
	n, _ := strconv.Atoi(name[strings.LastIndex(name, "-")+1:]) // SlotName made it.
	return n
}

// ListOrder compares two objects of one kind by name, except that slots and their machines go by the slot's number.
func ListOrder[T metav1.Object](a, b T) int {
	place := func(o metav1.Object) (string, int) {
		switch o := o.(type) {
		case *Slot:
			return o.Name[:strings.LastIndex(o.Name, "-")+1], o.Spec.Ordinal
		case *Machine:
			if slot := o.Labels[LabelSlot]; slot != "" {
				return slot[:strings.LastIndex(slot, "-")+1], o.Ordinal()
			}
		}
		return o.GetName(), 0
	}
	fleetA, numberA := place(a)
	fleetB, numberB := place(b)
	return cmp.Or(cmp.Compare(fleetA, fleetB), numberA-numberB, cmp.Compare(a.GetName(), b.GetName()))
}

// SlotsOf returns what an owner's slots own, or nil if it has none.
func SlotsOf(o Owner) *Slots {
	if spec := o.RolloutSpec(); spec != nil {
		return spec.Slots
	}
	return nil
}
