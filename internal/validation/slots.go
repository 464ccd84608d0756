package validation

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// maxVolumeGB is the most that Linode documents.
	maxVolumeGB = 10240
	// maxStoredGB is what a stored fleet may have. NewVolume holds any other to maxVolumeGB.
	maxStoredGB = 16384
	minVolumeGB = 10
	maxSlots    = 1000
	// maxVolumes is what the smallest plans take, beside their own two disks.
	maxVolumes    = 6
	maxVolumeName = 32
	maxMountPath  = 200
	maxTTL        = 2419200
)

var (
	// mountPattern keeps a path the same in a unit file and on a command line.
	mountPattern = regexp.MustCompile(`^[-A-Za-z0-9_./@+]+$`)
	// systemFolders are the kernel's or the agent's own.
	systemFolders = []string{"/dev", "/proc", "/sys", "/run", "/var/lib/skein-agent"}
)

// defaultSlots comes before the other defaults of a rollout.
func defaultSlots(spec *v1.MachineDeploymentSpec) {
	if spec.Slots == nil {
		return
	}
	OrElse(&spec.Strategy.RollingUpdate.MaxSurge, new(intstr.FromInt32(0)))
	OrElse(&spec.Strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(1)))
	for i := range spec.Slots.Volumes {
		if v := &spec.Slots.Volumes[i]; v.MountPath != "" {
			OrElse(&v.Filesystem, "ext4")
			if !strings.Contains(v.MountPath, "..") {
				v.MountPath = path.Clean(v.MountPath)
			}
		}
	}
	if dns := spec.Slots.DNS; dns != nil {
		OrElse(&dns.TTL, 30)
	}
}

func (r *Report) slots(at *field.Path, spec *v1.MachineDeploymentSpec) {
	if spec.Slots == nil {
		return
	}
	if spec.Replicas != nil && *spec.Replicas > maxSlots {
		r.Invalid(at.Child("replicas"), "a fleet with slots has at most %d machines, not %d", maxSlots, *spec.Replicas)
	}
	if surge := spec.Strategy.RollingUpdate.MaxSurge; surge != nil && strings.TrimSuffix(surge.String(), "%") != "0" {
		r.Forbidden(at.Child("strategy", "rollingUpdate", "maxSurge"), "a slot holds one machine at a time, so there is no surge; remove it, and set maxUnavailable to 1 or more")
	}
	if spec.Health.KeepFailed.Count > 0 {
		r.Forbidden(at.Child("health", "keepFailed", "count"), "a failed machine that is kept would block its slot; remove it, and use `skein protect` on a machine that you want to inspect")
	}
	at = at.Child("slots")
	if dns := spec.Slots.DNS; dns != nil {
		if dns.DomainID <= 0 {
			r.Required(at.Child("dns", "domainID"), "give the id of a domain, as in its Cloud Manager URL")
		}
		r.Between(at.Child("dns", "ttl"), dns.TTL, 1, maxTTL)
	}
	volumes := spec.Slots.Volumes
	if r.TooMany(at.Child("volumes"), len(volumes), maxVolumes) {
		return
	}
	named := map[string]bool{}
	for i, v := range volumes {
		at := at.Child("volumes").Index(i)
		r.Name(at.Child("name"), v.Name, maxVolumeName)
		r.unique(at.Child("name"), "volume", v.Name, named)
		r.volume(at, v, volumes[:i])
	}
	r.outsideVolumes(field.NewPath("spec", "template", "spec"), &spec.Template.Spec, volumes)
}

// outsideVolumes keeps the agent's own files out of mount points, since it writes them whether or not a volume is mounted.
func (r *Report) outsideVolumes(at *field.Path, spec *v1.TemplateSpec, volumes []v1.Volume) {
	check := func(at *field.Path, file string) {
		for _, v := range volumes {
			if len(v.MountPath) > 1 && under(path.Clean(file), v.MountPath) {
				r.Invalid(at.Child("path"), "%s is inside volume %s; write it elsewhere, and link to it if need be", quote(file), quote(v.Name))
			}
		}
	}
	for i, d := range spec.Discovery {
		check(at.Child("discovery").Index(i), d.Path)
	}
	if spec.Config != nil {
		for i, s := range spec.Config.Secrets {
			check(at.Child("config", "secrets").Index(i), s.Path)
		}
	}
}

// NewVolume refuses a size that no new volume may have. At is the volume's place in its fleet.
func NewVolume(at *field.Path, v v1.Volume) *field.Error {
	if v.SizeGB <= maxVolumeGB {
		return nil
	}
	return field.Forbidden(at.Child("sizeGB"), fmt.Sprintf("Linode's volumes have at most %d GB, not %d; give less, and add another volume", maxVolumeGB, v.SizeGB))
}

func (r *Report) volume(at *field.Path, v v1.Volume, earlier []v1.Volume) {
	if v.SizeGB < minVolumeGB || v.SizeGB > maxStoredGB {
		r.Between(at.Child("sizeGB"), v.SizeGB, minVolumeGB, maxVolumeGB)
	}
	if v.MountPath == "" {
		if v.Filesystem != "" {
			r.Forbidden(at.Child("filesystem"), "a volume without mountPath is only attached; add mountPath, or remove this")
		}
		return
	}
	OneOf(r, at.Child("filesystem"), v.Filesystem, "ext4", "xfs")
	overlaps := func(other string) bool {
		return other != "" && (under(v.MountPath, other) || under(other, v.MountPath))
	}
	switch at := at.Child("mountPath"); {
	case !path.IsAbs(v.MountPath) || strings.Contains(v.MountPath, ".."):
		r.Invalid(at, "%s must be an absolute path without .., such as /var/lib/postgresql", quote(v.MountPath))
	case len(v.MountPath) > maxMountPath || !mountPattern.MatchString(v.MountPath):
		r.Invalid(at, "must be up to %d letters, digits and any of / - _ . @ +", maxMountPath)
	case v.MountPath == "/" || slices.ContainsFunc(systemFolders, overlaps):
		r.Invalid(at, "%s belongs to the system; choose a folder that is empty or absent, such as /srv/data", quote(v.MountPath))
	default:
		if i := slices.IndexFunc(earlier, func(other v1.Volume) bool { return overlaps(other.MountPath) }); i >= 0 {
			r.Invalid(at, "volume %s is mounted on %s; give each volume a folder outside the others", quote(earlier[i].Name), quote(earlier[i].MountPath))
		}
	}
}

func under(file, folder string) bool { return file == folder || strings.HasPrefix(file, folder+"/") }
