package linodesim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// The statuses that the Sim sets by itself.
const (
	StatusProvisioning = "provisioning"
	StatusBooting      = "booting"
	StatusRunning      = "running"
	StatusOffline      = "offline"
	StatusRebooting    = "rebooting"
	StatusShuttingDown = "shutting_down"
	StatusDeleting     = "deleting"
)

// Instance is everything the Sim knows about an instance, including what the
// API never gives back.
type Instance struct {
	ID                  int
	Account             string
	Label, Status       string
	Region, Type, Image string
	Tags                []string
	Created             time.Time
	Foreign             bool // added with AddInstance
	Locked              bool

	PublicIPv4, PrivateIP, VPCAddress, IPv6 string

	InterfaceGeneration string
	FirewallID          int // of the instance, or of its first interface
	SubnetID            int
	NAT1To1             bool
	GroupID             int
	DiskEncryption      string
	BackupsEnabled      bool

	UserData        string // decoded
	RootPassword    string
	AuthorizedKeys  []string
	AuthorizedUsers []string
}

// instance is the live record. Its slices are replaced, never edited, so a
// copy of Instance is safe to hand out.
type instance struct {
	Instance
	listedFrom  time.Time
	maintenance string // status of its maintenance entry; empty if none
	nodeStatus  string // what checks find of its nodes; empty leaves it to them
	powered     bool   // the backend has it
	backend     lane
}

type accountLabel struct{ account, label string }

// Instances returns every instance of every account, by rising id.
func (s *Sim) Instances() []Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]Instance, len(s.instances))
	for i, in := range s.instances {
		all[i] = in.Instance
	}
	return all
}

// Instance returns one instance, if it exists.
func (s *Sim) Instance(id int) (Instance, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.find(id); in != nil {
		return in.Instance, true
	}
	return Instance{}, false
}

func (s *Sim) position(id int) (int, bool) {
	return slices.BinarySearchFunc(s.instances, id, func(in *instance, id int) int { return cmp.Compare(in.ID, id) })
}

func (s *Sim) find(id int) *instance {
	if i, found := s.position(id); found {
		return s.instances[i]
	}
	return nil
}

func (s *Sim) labelKey(account, label string) accountLabel {
	if s.opts.Switches.LabelsIgnoreCase {
		label = strings.ToLower(label)
	}
	return accountLabel{account, label}
}

// add gives an instance its identity and public addresses.
func (s *Sim) add(spec Instance) *instance {
	in := &instance{Instance: spec}
	in.ID, in.Created = s.nextID(), time.Now()
	in.IPv6 = ipv6For(in.ID)
	s.givePublic(in)
	in.Tags = append([]string{}, spec.Tags...)
	in.DiskEncryption = cmp.Or(in.DiskEncryption, "enabled")
	in.InterfaceGeneration = cmp.Or(in.InterfaceGeneration, generationLegacy)
	s.instances = append(s.instances, in)
	s.labels[s.labelKey(in.Account, in.Label)] = in.ID
	s.held[in.Account]++
	return in
}

// provision walks a new instance to its final status.
func (s *Sim) provision(in *instance, final string) {
	half := s.opts.BootTime / 2
	s.after(half, func() {
		if in.Status == StatusProvisioning && final == StatusRunning {
			in.Status = StatusBooting
		}
		s.after(half, func() {
			if in.Status == StatusProvisioning || in.Status == StatusBooting {
				s.setStatus(in, final)
			}
		})
	})
}

func (s *Sim) setStatus(in *instance, status string) {
	in.Status = status
	if status != StatusRunning {
		s.halt(in)
	} else if !in.powered {
		in.powered = true
		booted := in.Instance
		s.notify(&in.backend, func(b Backend) { b.Boot(booted) })
	}
}

func (s *Sim) halt(in *instance) {
	if in.powered {
		in.powered = false
		stopped := in.Instance
		s.notify(&in.backend, func(b Backend) { b.Stop(stopped) })
	}
}

// destroy stops an instance now and forgets it after linger.
func (s *Sim) destroy(in *instance, linger time.Duration) {
	s.setStatus(in, StatusDeleting)
	s.after(linger, func() {
		i, found := s.position(in.ID)
		if !found {
			return
		}
		s.leaveKept(in)
		s.instances = slices.Delete(s.instances, i, i+1)
		s.held[in.Account]--
		if !in.Foreign {
			s.billed--
		}
		s.leaveGroup(in)
		s.releaseAddresses(in)
		if s.opts.Switches.NodesFollowInstance {
			s.dropNodesOf(in.ID)
		}
		key := s.labelKey(in.Account, in.Label)
		s.after(s.lagIf(s.opts.Switches.DeletedLabelLingers), func() { delete(s.labels, key) })
	})
}

func (s *Sim) lagIf(on bool) time.Duration {
	if on {
		return s.opts.Lag
	}
	return 0
}
