package view

import (
	"net"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Host is a machine that can be reached.
type Host struct {
	Name    string
	Address string
	// Facts have names that are valid as Ansible variables and Prometheus labels.
	Facts map[string]string
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]`)

// Hosts returns the machines that have an address and are not on their way out.
func Hosts(machines []*v1.Machine, private bool) []Host {
	var hosts []Host
	for _, m := range machines {
		instance := m.Status.Instance
		address := instance.PublicIPv4
		if private {
			address = instance.PrivateIP
		}
		if address == "" || instance.Gone || m.Status.Phase == v1.PhaseDeleting {
			continue
		}
		facts := map[string]string{
			"machine":     m.Name,
			"instance_id": strconv.Itoa(instance.ID),
			"phase":       string(m.Status.Phase),
			"ready":       strconv.FormatBool(meta.IsStatusConditionTrue(m.Status.Conditions, v1.ConditionReady)),
		}
		if l := m.Spec.ProviderSpec.Value; l != nil {
			facts["region"], facts["type"] = l.Region, m.Type()
		}
		if m.Spec.FailureDomain != "" {
			facts["region"] = m.Spec.FailureDomain
		}
		for key, value := range m.Labels {
			switch key {
			case v1.LabelPool, v1.LabelDeployment, v1.LabelSet:
				facts[key[len(v1.Group)+1:]] = value
			default:
				facts["label_"+notInName.ReplaceAllString(key, "_")] = value
			}
		}
		hosts = append(hosts, Host{Name: m.Name, Address: address, Facts: facts})
	}
	return hosts
}

// AnsibleGroup is a group in the form that Ansible's YAML inventory reads, from JSON too.
type AnsibleGroup struct {
	Hosts    map[string]map[string]string `json:"hosts"`
	Children map[string]AnsibleGroup      `json:"children,omitempty"`
}

// Ansible returns an inventory with a group for each owner, region, type and label.
func Ansible(hosts []Host) map[string]AnsibleGroup {
	all := AnsibleGroup{Hosts: map[string]map[string]string{}, Children: map[string]AnsibleGroup{}}
	for _, h := range hosts {
		vars := map[string]string{"ansible_host": h.Address}
		for name, value := range h.Facts {
			vars["skein_"+name] = value
			if name == "machine" || name == "instance_id" || value == "" {
				continue
			}
			group := notInName.ReplaceAllString(name+"_"+value, "_")
			if all.Children[group].Hosts == nil {
				all.Children[group] = AnsibleGroup{Hosts: map[string]map[string]string{}}
			}
			all.Children[group].Hosts[h.Name] = map[string]string{}
		}
		all.Hosts[h.Name] = vars
	}
	return map[string]AnsibleGroup{"all": all}
}

// TargetGroup is one entry of Prometheus' file-based service discovery.
type TargetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// Prometheus returns a target for each host.
func Prometheus(hosts []Host, port int) []TargetGroup {
	groups := []TargetGroup{}
	for _, h := range hosts {
		labels := map[string]string{}
		for name, value := range h.Facts {
			// A label that changes would start new series, so these are only for relabelling.
			if name == "phase" || name == "ready" || name == "set" {
				labels["__meta_skein_"+name] = value
			} else {
				labels["skein_"+name] = value
			}
		}
		groups = append(groups, TargetGroup{Targets: []string{net.JoinHostPort(h.Address, strconv.Itoa(port))}, Labels: labels})
	}
	return groups
}
