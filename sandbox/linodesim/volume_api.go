package linodesim

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/each"
)

const (
	defaultVolumeGB, minVolumeGB, maxVolumeGB = 20, 10, 10240
	// ownDisks is how many of an instance's devices its image and swap take.
	ownDisks = 2
)

var volumeLabel = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{0,31}$`)

func onVolume(handle func(*Sim, *request, *volume) reply) func(*Sim, *request) reply {
	return func(s *Sim, r *request) reply {
		v := s.findVolume(r.pathID("volume"))
		if v == nil || v.Account != r.who.Account {
			return notFound()
		}
		return handle(s, r, v)
	}
}

func (s *Sim) renderVolume(v *volume) object {
	created := timestamp(v.created.Add(s.opts.ClockSkew))
	out := object{
		"id": v.ID, "label": v.Label, "status": v.Status, "region": v.Region, "size": v.SizeGB, "tags": append([]string{}, v.Tags...),
		"created": created, "updated": created, "filesystem_path": v.Device(),
		"linode_id": nil, "linode_label": nil, "io_ready": v.IOReady, "hardware_type": "nvme", "encryption": "enabled", "locks": []string{},
	}
	if s.opts.Kept.NoIOReady {
		delete(out, "io_ready")
	}
	if v.InstanceID != 0 {
		out["linode_id"] = v.InstanceID
	}
	if in := s.find(v.InstanceID); in != nil {
		out["linode_label"] = in.Label
	}
	return out
}

func (s *Sim) listVolumes(r *request) reply {
	own := slices.DeleteFunc(slices.Clone(s.kept.volumes), func(v *volume) bool { return v.Account != r.who.Account || time.Now().Before(v.listedFrom) })
	return page(r, own, fields[*volume]{
		"label": textField(func(v *volume) string { return v.Label }),
		"tags":  tagField(s, func(v *volume) []string { return v.Tags }),
	}, s.renderVolume)
}

func (s *Sim) getVolume(_ *request, v *volume) reply { return ok(s.renderVolume(v)) }

func checkSize(gigabytes int) reply {
	if gigabytes < minVolumeGB || gigabytes > maxVolumeGB {
		return invalid("size", "Must be 10-10240")
	}
	return reply{}
}

func (s *Sim) createVolume(r *request) reply {
	body, refusal := decode[struct {
		Label      string   `json:"label"`
		Region     string   `json:"region"`
		Size       int      `json:"size"`
		Tags       []string `json:"tags"`
		Encryption string   `json:"encryption"`
	}](r)
	_, knownRegion := findRegion(body.Region)
	size, taken := cmp.Or(body.Size, defaultVolumeGB), func(v *volume) bool { return v.Account == r.who.Account && v.Label == body.Label }
	switch {
	case refusal.refused():
		return refusal
	case !knownRegion:
		return invalid("region", "region is not valid")
	case !volumeLabel.MatchString(body.Label) || labelRepeats.MatchString(body.Label):
		return invalid("label", "Label must be 1-32 letters, digits, dashes or underscores, begin with a letter, and repeat no separator")
	case !s.opts.Kept.VolumeLabelsRepeat && slices.ContainsFunc(s.kept.volumes, taken):
		return invalid("label", "Label must be unique among your volumes")
	}
	if check, refused := each.Find([]reply{s.checkTags(r.who, body.Tags), checkSize(size)}, reply.refused); refused {
		return check
	}
	v := &volume{
		Volume:  Volume{ID: s.nextID(), Account: r.who.Account, Label: body.Label, Region: body.Region, Status: VolumeCreating, SizeGB: size, Tags: body.Tags},
		created: time.Now(), listedFrom: time.Now().Add(s.lagIf(s.opts.Switches.ListingLags)),
	}
	v.Noisy = s.opts.Kept.NewVolumesHoldNoise && body.Encryption != "disabled"
	s.kept.volumes = append(s.kept.volumes, v)
	answer := ok(s.renderVolume(v))
	s.after(s.opts.Kept.VolumeTime, func() { v.Status = VolumeActive })
	return answer
}

func (s *Sim) attachVolume(r *request, v *volume) reply {
	body, refusal := decode[struct {
		InstanceID int   `json:"linode_id"`
		Persist    *bool `json:"persist_across_boots"`
	}](r)
	in := s.find(body.InstanceID)
	switch {
	case refusal.refused():
		return refusal
	case !r.who.can(writeLinodes):
		return missingScope()
	case in == nil || in.Account != v.Account:
		return s.reworded(invalid("linode_id", "Linode not found"), notFound())
	case v.InstanceID != 0:
		return invalid("", "Volume "+v.Label+" is already attached to a Linode")
	case in.Region != v.Region:
		return invalid("linode_id", "The Volume and the Linode must be in the same region")
	case in.Status == StatusDeleting, !s.opts.Kept.AttachWhileStarting && (in.Status == StatusProvisioning || in.Status == StatusBooting):
		return busy()
	}
	if plan, _ := findPlan(in.Type); ownDisks+len(s.volumesOf(in)) >= min(max(plan.memory/1024, 8), 64) {
		return invalid("linode_id", "This Linode has no device left for another Volume")
	}
	if r.ignored() {
		return ok(s.renderVolume(v))
	}
	v.InstanceID = in.ID
	answer := ok(s.renderVolume(v))
	s.after(s.opts.Kept.VolumeTime, func() { s.plug(v, in) })
	return answer
}

func (s *Sim) detachVolume(r *request, v *volume) reply {
	if !r.who.can(writeLinodes) {
		return missingScope()
	}
	if v.InstanceID == 0 {
		return s.reworded(ok(object{}), invalid("", "Volume is not attached"))
	}
	if !r.ignored() {
		s.detach(v, s.opts.Kept.VolumeTime)
	}
	return ok(object{})
}

func (s *Sim) resizeVolume(r *request, v *volume) reply {
	body, refusal := decode[struct {
		Size int `json:"size"`
	}](r)
	switch {
	case refusal.refused():
		return refusal
	case v.Status != VolumeActive:
		return invalid("", "Volume must be active to be resized")
	case body.Size <= v.SizeGB:
		return invalid("size", "Volumes can only be resized up")
	}
	if refusal := checkSize(body.Size); refusal.refused() {
		return refusal
	}
	if r.ignored() {
		return ok(s.renderVolume(v))
	}
	v.SizeGB, v.Status = body.Size, VolumeResizing
	answer := ok(s.renderVolume(v))
	s.after(s.opts.Kept.VolumeTime, func() { v.Status = VolumeActive })
	return answer
}

func (s *Sim) deleteVolume(_ *request, v *volume) reply {
	if v.InstanceID != 0 {
		return invalid("", "This Volume must be detached before it can be deleted")
	}
	if v.Status == VolumeKeyRotating || v.Status == VolumeMigrating {
		return invalid("", "This Volume cannot be deleted while it is "+v.Status)
	}
	s.removeVolume(v)
	return ok(object{})
}
