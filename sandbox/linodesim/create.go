package linodesim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/skein-fleet/skein/internal/each"
)

const (
	maxUserData = 16384
	maxTags     = 16 // under Switches.TagLimit
)

var (
	labelShape   = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_.-]{1,62}[a-zA-Z0-9]$`)
	labelRepeats = regexp.MustCompile(`--|__|\.\.`)
	publicKey    = regexp.MustCompile(`^(ssh|ecdsa|sk)-\S+ \S+[^\n]*$`)
)

type createBody struct {
	Region          string   `json:"region"`
	Type            string   `json:"type"`
	Image           string   `json:"image"`
	Label           string   `json:"label"`
	Tags            []string `json:"tags"`
	RootPass        string   `json:"root_pass"`
	AuthorizedKeys  []string `json:"authorized_keys"`
	AuthorizedUsers []string `json:"authorized_users"`
	Booted          *bool    `json:"booted"`
	BackupsEnabled  bool     `json:"backups_enabled"`
	DiskEncryption  string   `json:"disk_encryption"`
	IPv4            []string `json:"ipv4"`
	Metadata        struct {
		UserData string `json:"user_data"`
	} `json:"metadata"`
	PlacementGroup struct {
		ID int `json:"id"`
	} `json:"placement_group"`
	networkBody
}

func (s *Sim) createInstance(r *request) reply {
	body, refusal := decode[createBody](r)
	if refusal.refused() {
		return refusal
	}
	userData, err := base64.StdEncoding.DecodeString(body.Metadata.UserData)
	if err != nil {
		return invalid("metadata.user_data", "Must be base64 encoded")
	}
	spec := Instance{
		Account: r.who.Account, Status: StatusProvisioning,
		Label:  cmp.Or(body.Label, fmt.Sprintf("linode%d", s.lastID+1)),
		Region: body.Region, Type: body.Type, Image: body.Image, Tags: body.Tags,
		GroupID: body.PlacementGroup.ID, DiskEncryption: body.DiskEncryption, BackupsEnabled: body.BackupsEnabled || s.opts.ForcedBackups,
		UserData: string(userData), RootPassword: body.RootPass,
		AuthorizedKeys: body.AuthorizedKeys, AuthorizedUsers: body.AuthorizedUsers,
	}
	// The label comes late, so that a client cannot count on hearing of its own
	// earlier instance before any other refusal.
	checks := []reply{
		s.checkCatalog(spec),
		s.checkLogin(r.who, spec),
		s.checkTags(r.who, spec.Tags),
		s.readNetwork(r.who, body.networkBody, &spec),
		s.readReserved(body, &spec),
		s.checkRoom(spec),
		s.checkLabel(spec.Account, spec.Label),
	}
	if check, refused := each.Find(checks, reply.refused); refused {
		return check
	}

	in := s.add(spec)
	in.listedFrom = in.Created.Add(s.lagIf(s.opts.Switches.ListingLags))
	s.assignAddresses(in, body.PrivateIP && in.InterfaceGeneration == generationLegacy)
	if g := s.findGroup(in.Account, in.GroupID); g != nil {
		g.Members = append(slices.Clone(g.Members), in.ID)
	}
	s.billed++
	s.ledger.Peak = max(s.ledger.Peak, s.billed)
	s.ledger.Creates = append(s.ledger.Creates, in.change())

	answer := ok(s.renderInstance(in))
	if in.Image == "" || (body.Booted != nil && !*body.Booted) {
		s.provision(in, StatusOffline)
	} else {
		s.provision(in, StatusRunning)
	}
	return answer
}

func (s *Sim) checkCatalog(spec Instance) reply {
	region, knownRegion := findRegion(spec.Region)
	plan, knownType := findPlan(spec.Type)
	image, knownImage := s.findImage(spec.Image)
	switch {
	case !knownRegion:
		return invalid("region", "region is not valid")
	case !knownType:
		return invalid("type", "A valid plan type by that ID was not found")
	case !region.offers(plan):
		return invalid("type", "This plan is not offered in this region")
	case spec.Image != "" && !knownImage:
		return invalid("image", "No image exists with that ID")
	case s.imageStatus(spec.Image) != ImageAvailable:
		return invalid("image", "This image is not available yet")
	case !slices.Contains([]string{"", "enabled", "disabled"}, spec.DiskEncryption):
		return invalid("disk_encryption", "Must be one of enabled, disabled")
	case len(spec.UserData) > maxUserData:
		return invalid("metadata.user_data", fmt.Sprintf("Must not exceed %d bytes", maxUserData))
	case spec.UserData != "" && (!image.cloudInit || !region.metadata()):
		return invalid("metadata.user_data", "The image or the region does not support user data")
	}
	return reply{}
}

func (s *Sim) checkLogin(who Credential, spec Instance) reply {
	if spec.Image != "" && spec.RootPassword == "" && len(spec.AuthorizedKeys)+len(spec.AuthorizedUsers) == 0 {
		return invalid("", "Must provide valid root_pass, authorized_keys, or authorized_users")
	}
	if spec.RootPassword != "" && !strongPassword(spec.RootPassword) {
		const reason = "Password does not meet strength requirement"
		return s.reworded(invalid("root_pass", reason), failure(http.StatusUnprocessableEntity, "root_pass", reason))
	}
	if slices.ContainsFunc(spec.AuthorizedKeys, func(key string) bool { return !publicKey.MatchString(key) }) {
		return s.reworded(invalid("authorized_keys", "Invalid SSH key"), invalid("", "SSH Key 1 must not contain a line break."))
	}
	if slices.ContainsFunc(spec.AuthorizedUsers, func(name string) bool { return !s.hasUser(who, name) }) {
		return invalid("authorized_users", "No such user")
	}
	return reply{}
}

func strongPassword(password string) bool {
	all := []func(rune) bool{unicode.IsLower, unicode.IsUpper, unicode.IsDigit, unicode.IsPunct}
	classes := each.Count(all, func(class func(rune) bool) bool { return strings.ContainsFunc(password, class) })
	return len(password) >= 11 && len(password) <= 128 && classes >= 2
}

func (s *Sim) checkTags(who Credential, tags []string) reply {
	if len(tags) > 0 && who.Restricted {
		return forbidden()
	}
	if len(tags) > maxTags && s.opts.Switches.TagLimit {
		return invalid("tags", "Too many tags")
	}
	for _, tag := range tags {
		if n := utf8.RuneCountInString(tag); n < 3 || n > 50 {
			return invalid("tags", "Length must be 3-50 characters")
		}
	}
	return reply{}
}

func (s *Sim) checkLabel(account, label string) reply {
	if !labelShape.MatchString(label) || labelRepeats.MatchString(label) {
		return invalid("label", "Label must be 3-64 letters, digits, dashes, underscores or periods, "+
			"begin with a letter, end with a letter or digit, and repeat no separator")
	}
	if _, taken := s.labels[s.labelKey(account, label)]; taken {
		return invalid("label", "Label must be unique among your linodes")
	}
	return reply{}
}

func (s *Sim) checkRoom(spec Instance) reply {
	if s.opts.MaxInstances > 0 && s.held[spec.Account] >= s.opts.MaxInstances {
		return s.accountLimit()
	}
	if spec.GroupID == 0 {
		return reply{}
	}
	g := s.findGroup(spec.Account, spec.GroupID)
	if g == nil || g.Region != spec.Region {
		return invalid("placement_group.id", "No such placement group in this region")
	}
	if len(g.Members) >= groupLimit {
		return s.reworded(
			invalid("placement_group.id", "Placement Group is at its maximum number of Linodes"),
			failure(http.StatusForbidden, "", "The placement group has no capacity left."))
	}
	return reply{}
}
