// Package cloudinit reads from cloud-init's records whether the user data was
// carried out. Warnings, and failures of what the image itself asked for, do not count.
package cloudinit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	statusFile = "run/cloud-init/status.json"
	configFile = "var/lib/cloud/instance/cloud-config.txt"
	partsFile  = "var/lib/cloud/instance/user-data.txt.i"
	outputFile = "var/log/cloud-init-output.log"
)

// Failure holds no text of the user's, and so may be stored.
type Failure struct {
	// Module is the first of cloud-init's that failed. It is empty if cloud-init died in its last stage.
	Module string `json:"module,omitempty"`
}

// stage has these fields in every release. Later ones add recoverable_errors, which are the warnings.
type stage struct {
	Start    *float64 `json:"start"`
	Finished *float64 `json:"finished"`
	Errors   []string `json:"errors"`
}

// moduleError is how cloud-init records a module and its exception.
var moduleError = regexp.MustCompile(`(?s)^\('([\w-]+)', (.*)\)$`)

// moduleKeys has the keys of a cloud-config that ask for a module of another name.
var moduleKeys = map[string][]string{
	"package_update_upgrade_install": {"packages", "package_update", "package_upgrade", "apt_update", "apt_upgrade"},
	"users_groups":                   {"users", "user", "groups"},
	"write_files_deferred":           {"write_files"},
	"set_passwords":                  {"password", "chpasswd", "ssh_pwauth"},
	"set_hostname":                   {"hostname", "fqdn"},
	"update_etc_hosts":               {"manage_etc_hosts"},
	"apt_configure":                  {"apt", "apt_sources"},
	"yum_add_repo":                   {"yum_repos"},
	"zypper_add_repo":                {"zypper"},
	"disk_setup":                     {"fs_setup"},
	"mounts":                         {"swap"},
	"resizefs":                       {"resize_rootfs"},
	"ssh":                            {"ssh_keys", "ssh_authorized_keys"},
	"ssh_import_id":                  {"users"},
	"power_state_change":             {"power_state"},
}

// Judge returns how the user data failed on the host at root, or nil. cloud-init must not be running.
func Judge(root string) *Failure {
	var config map[string]yaml.Node
	data, _ := os.ReadFile(filepath.Join(root, configFile)) // Without one, only scripts are the user's.
	_ = yaml.Unmarshal(data, &config)
	asked := func(key string) bool {
		return config[key].Kind != 0 || config[strings.ReplaceAll(key, "_", "-")].Kind != 0
	}

	stages := readStages(root)
	for _, s := range stages {
		for _, recorded := range s.Errors {
			module, _ := split(recorded)
			if module != "" && (runsUserScripts(root, module) || asked(module) || slices.ContainsFunc(moduleKeys[module], asked)) {
				return &Failure{Module: module}
			}
		}
	}
	last := stages[len(stages)-1]
	// Later releases record a signal as an error of no module, where earlier ones record nothing.
	died := slices.ContainsFunc(last.Errors, func(recorded string) bool { return strings.HasPrefix(recorded, "sys.exit(") })
	if died || last.Start != nil && last.Finished == nil {
		return &Failure{}
	}
	return nil
}

func readStages(root string) []stage {
	var status struct {
		V1 struct {
			Init   stage `json:"init"`
			Config stage `json:"modules-config"`
			Final  stage `json:"modules-final"`
		} `json:"v1"`
	}
	data, _ := os.ReadFile(filepath.Join(root, statusFile)) // If cloud-init never ran, nothing failed.
	_ = json.Unmarshal(data, &status)
	return []stage{status.V1.Init, status.V1.Config, status.V1.Final}
}

// split names the module as later releases do, with underscores.
func split(recorded string) (module, exception string) {
	match := moduleError.FindStringSubmatch(recorded)
	if match == nil {
		return "", ""
	}
	return strings.ReplaceAll(match[1], "-", "_"), match[2]
}
