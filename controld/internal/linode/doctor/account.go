package doctor

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
)

func account(r *preflight.Report, e Evidence) {
	if settings := preflight.Surveyed(e.Facts, func(s *cloud.Survey) cloud.Seen[cloud.Settings] { return s.Settings }); settings.Known() {
		r.On("interfaces", "").Pass("the account's interfaces_for_new_linodes is %s", settings.Value.Interfaces)
	} else {
		r.On("interfaces", "").Unasked("the account's interface setting", settings.Err)
	}
	switch at, defaults := r.On("firewall", ""), preflight.Surveyed(e.Facts, func(s *cloud.Survey) cloud.Seen[cloud.DefaultFirewalls] { return s.Firewalls }); {
	case !defaults.Known():
		at.Unasked("the account's default firewall", defaults.Err)
	case defaults.Value == cloud.DefaultFirewalls{}:
		at.Pass("the account has no default firewall, so a machine without firewallID gets none")
	default:
		at.Pass("the account has a default firewall")
	}
}

func description(r *preflight.Report, e Evidence, w Want) {
	r.Findings = append(r.Findings, preflight.Judge(w.Value, e.Facts)...)
}

func userData(r *preflight.Report, _ Evidence, w Want) {
	switch at := r.On("userData", ""); {
	case w.UserDataErr != nil:
		at.Fail(w.UserDataErr.Error(), "correct userData in the manifest")
	case w.UserDataWarning != "":
		at.Warn(w.UserDataWarning, "correct userData in the manifest")
	case w.Value.UserData != "":
		at.Pass("the user data fits, and is in a form that cloud-init reads")
	}
}

func defaultFirewall(r *preflight.Report, e Evidence, w Want) {
	if !e.Survey.Known() {
		return
	}
	if note := preflight.DefaultFirewall(w.Value, e.Survey.Value.Account); note != "" {
		r.On("firewall", "").Warn(note, "check that it lets machines reach the servers' agent port, and lets your traffic in; or set firewallID")
	}
}
