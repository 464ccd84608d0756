package validation

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxUserData      = 16384
	maxFallbackTypes = 8
	// hiddenUserData is what a viewer sees in place of user data.
	hiddenUserData = "(hidden)"
)

// ClusterTag matches the tag that any cluster puts on its instances.
var ClusterTag = regexp.MustCompile(`(?i)^skein-[0-9a-f]{12}$`)

// ValidateResolved checks that l describes a whole instance in each of the
// regions, after overrides. With no regions, l must name its own.
func ValidateResolved(l *v1.Linode, path *field.Path, regions []string) field.ErrorList {
	r := new(Report)
	r.resolved(path, l, regions)
	return r.errs
}

func (r *Report) resolved(at *field.Path, l *v1.Linode, regions []string) {
	if len(regions) == 0 {
		if l.Region == "" {
			r.Required(at.Child("region"), "give a region, such as us-ord, here or as the template's failureDomain")
		}
		regions = []string{l.Region}
	}
	var noType, noImage []string
	for _, region := range regions {
		if l.Type == "" && l.Regions[region].Type == "" {
			noType = append(noType, region)
		}
		if l.Image == "" && l.Regions[region].Image == "" {
			noImage = append(noImage, region)
		}
	}
	where := func(lacking []string) string {
		if len(lacking) == len(regions) {
			return ""
		}
		return ", for " + strings.Join(lacking, " and ")
	}
	if len(noType) > 0 {
		r.Required(at.Child("type"), "give a plan, such as g6-standard-1"+where(noType))
	}
	if len(noImage) > 0 {
		r.Required(at.Child("image"), "give an image, such as linode/debian12"+where(noImage))
	}
}

// Class checks a class's spec.
func (r *Report) Class(at *field.Path, spec *v1.MachineClassSpec) {
	if spec.ProviderSpec.ValueFrom != nil {
		r.Forbidden(at.Child("providerSpec", "valueFrom"), "a class cannot refer to another class; use value")
		return
	}
	r.provider(at, &spec.ProviderSpec, spec.ProviderConfig)
	// With overrides, what is missing depends on the regions of the class's users.
	if l := spec.ProviderSpec.Value; l != nil && len(l.Regions) == 0 {
		r.resolved(at.Child("providerSpec", "value"), l, []string{l.Region})
	}
}

func (r *Report) provider(parent *field.Path, spec, former *v1.ProviderSpec) {
	if former != nil {
		r.Forbidden(parent.Child("providerConfig"), "providerConfig is the former name of providerSpec, and both are set; keep providerSpec")
	}
	at := parent.Child("providerSpec")
	r.exactlyOne(at, "value and valueFrom", spec.Value != nil, spec.ValueFrom != nil)
	if spec.ValueFrom != nil {
		r.Name(at.Child("valueFrom", "machineClass", "name"), spec.ValueFrom.MachineClass.Name, MaxName)
	}
	l := spec.Value
	if l == nil {
		return
	}
	at = at.Child("value")
	if l.Region != "" {
		r.region(at.Child("region"), l.Region)
	}
	r.settings(at, l.LinodeSettings)
	for _, region := range AtMost(r, at.Child("regions"), sortedKeys(l.Regions), maxListed) {
		r.region(at.Child("regions").Key(region), region)
		r.settings(at.Child("regions").Key(region), l.Regions[region])
	}
}

func (r *Report) region(at *field.Path, region string) {
	if !namePattern.MatchString(region) || len(region) > 32 {
		r.Invalid(at, "%s is not a region's id, such as us-ord", quote(region))
	}
}

func (r *Report) settings(at *field.Path, s v1.LinodeSettings) {
	r.word(at.Child("type"), s.Type)
	r.fallbackTypes(at.Child("fallbackTypes"), s)
	r.word(at.Child("image"), s.Image)
	r.tags(at.Child("tags"), s.Tags)
	for i, key := range s.AuthorizedKeys {
		// The key is not quoted: a private one is the likely mistake.
		if key = strings.TrimSpace(key); hasControl(key) || len(strings.Fields(key)) < 2 || strings.Contains(key, "PRIVATE KEY") {
			r.Invalid(at.Child("authorizedKeys").Index(i), "must be one SSH public key on one line, such as the content of id_ed25519.pub")
		}
	}
	for i, user := range s.AuthorizedUsers {
		if user == "" {
			r.Required(at.Child("authorizedUsers").Index(i), "give a Linode user's name")
		}
		r.word(at.Child("authorizedUsers").Index(i), user)
	}
	if s.FirewallID != 0 {
		r.id(at.Child("firewallID"), s.FirewallID)
	}
	if s.VPC != nil {
		r.id(at.Child("vpc", "subnetID"), s.VPC.SubnetID)
	}
	if s.DiskEncryption != "" {
		OneOf(r, at.Child("diskEncryption"), s.DiskEncryption, "enabled", "disabled")
	}
	if len(s.UserData) > maxUserData {
		r.Invalid(at.Child("userData"), "has %d bytes, and with Skein's part must fit in %d; move files into a ConfigBundle", len(s.UserData), maxUserData)
	}
	if s.UserData == hiddenUserData {
		r.Invalid(at.Child("userData"), "is the placeholder that a viewer sees; put the real user data back")
	}
	r.balancers(at.Child("nodeBalancers"), s.NodeBalancers)
}

func (r *Report) fallbackTypes(at *field.Path, s v1.LinodeSettings) {
	for i, name := range AtMost(r, at, s.FallbackTypes, maxFallbackTypes) {
		if r.word(at.Index(i), name); name == "" {
			r.Required(at.Index(i), "give a plan, such as g6-dedicated-2")
		} else if name == s.Type || slices.Contains(s.FallbackTypes[:i], name) {
			r.Invalid(at.Index(i), "%s is already the type or an earlier fallback type; remove it", quote(name))
		}
	}
}

func (r *Report) word(at *field.Path, s string) {
	if r.Unreplaced(at, s) {
		return
	}
	if hasControl(s) || strings.Contains(s, " ") || len(s) > 128 {
		r.Invalid(at, "%s must be one word of at most 128 characters", quote(s))
	}
}

func (r *Report) id(at *field.Path, id int) {
	if id <= 0 {
		r.Invalid(at, "must be an id from Linode, above 0")
	}
}

func (r *Report) tags(at *field.Path, tags []string) {
	seen := map[string]bool{}
	for i, tag := range AtMost(r, at, tags, maxListed) {
		switch n := utf8.RuneCountInString(tag); {
		case n < 3 || n > 50 || hasControl(tag):
			r.Invalid(at.Index(i), "%s must be 3 to 50 characters on one line", quote(tag))
		case ClusterTag.MatchString(tag):
			r.Invalid(at.Index(i), "%s has the form of a cluster's own tag; choose another", quote(tag))
		case seen[strings.ToLower(tag)]:
			r.Invalid(at.Index(i), "%s is listed twice; Linode ignores case in tags", quote(tag))
		}
		seen[strings.ToLower(tag)] = true
	}
}

func (r *Report) balancers(at *field.Path, balancers []v1.NodeBalancer) {
	seen := map[[2]int]bool{}
	for i, b := range AtMost(r, at, balancers, maxListed) {
		at := at.Index(i)
		r.id(at.Child("id"), b.ID)
		r.id(at.Child("configID"), b.ConfigID)
		r.Port(at.Child("port"), b.Port)
		if b.DrainDelay != nil {
			r.notNegative(at.Child("drainDelay"), *b.DrainDelay)
		}
		key := [2]int{b.ID, b.ConfigID}
		if seen[key] {
			r.Invalid(at.Child("configID"), "configuration %d is listed twice", b.ConfigID)
		}
		seen[key] = true
	}
}
