// Package host holds the parts of the API that describe a machine and the work
// done on it: its template, checks, steps and configuration runs.
//
// Package v1 re-exports them. They live apart so that the agent can share them
// without linking Kubernetes' libraries.
package host

import "github.com/skein-fleet/skein/internal/level"

// Check is one readiness check. Exactly one of systemdUnit, http, tcp and exec is set.
type Check struct {
	// Name identifies the check in status messages.
	Name string `json:"name"`
	// SystemdUnit passes while this unit is active.
	SystemdUnit string `json:"systemdUnit,omitempty"`
	// HTTP passes while a GET on the machine itself answers 200 to 399, unless its redirects on the machine end in a 5xx.
	HTTP *HTTPCheck `json:"http,omitempty"`
	// TCP passes while a port on the machine itself accepts connections.
	TCP *Port `json:"tcp,omitempty"`
	// Exec passes while this program, given with its arguments, exits 0. No shell is involved.
	Exec []string `json:"exec,omitempty"`
	// Period is the time between tries. Default 10s. A check that is not passing is tried at least every second.
	Period Duration `json:"period,omitempty"`
	// Timeout bounds one try. Default 5s.
	Timeout Duration `json:"timeout,omitempty"`
	// FailureThreshold is how many failures in a row make a passing check fail. Default 3.
	FailureThreshold int `json:"failureThreshold,omitempty"`
}

// HTTPCheck is a GET against the machine itself.
type HTTPCheck struct {
	// Port is the TCP port to call.
	Port int `json:"port"`
	// Path is the request's path. Default "/".
	Path string `json:"path,omitempty"`
	// Headers are sent with the request. Host names the site, and never changes where the request goes.
	Headers Headers `json:"headers,omitempty" level:"2"`
	// HeadersFrom gives further headers, whose values are kept in Secrets. A changed value rolls through the fleet.
	HeadersFrom HeaderSources `json:"headersFrom,omitempty" level:"3"`
	// HTTPS speaks TLS to the port. The certificate is not verified.
	HTTPS bool `json:"https,omitempty" level:"2"`
}

// Headers maps the names of HTTP headers to their values.
type Headers map[string]string

// HeaderSources maps the names of HTTP headers to where their values are kept.
type HeaderSources map[string]HeaderSource

// HeaderSource is a header's value that is kept in a Secret.
type HeaderSource struct {
	// Secret names the value.
	Secret HeaderSecret `json:"secret"`
}

// HeaderSecret names one value of a Secret.
type HeaderSecret struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Key is the key inside it.
	Key string `json:"key"`
}

// Path is the file, in the agent's state folder, that brings the value to a machine.
func (s HeaderSecret) Path() string { return "check-headers/" + s.Name + "/" + s.Key }

// SecretHeaders returns the headers that a check takes from Secrets.
func (c Check) SecretHeaders() HeaderSources {
	if c.HTTP == nil {
		return nil
	}
	return c.HTTP.HeadersFrom
}

// Port names a TCP port on the machine itself.
type Port struct {
	// Port is the port number.
	Port int `json:"port"`
}

// Step is one step of a drain or of a return to service. Exactly one field is set.
type Step struct {
	// Exec runs this program, given with its arguments, until it exits 0. No shell is involved.
	Exec []string `json:"exec,omitempty"`
	// WaitConnections waits until no connection to this port is established.
	WaitConnections *Port `json:"waitConnections,omitempty"`
	// StopUnit stops this systemd unit.
	StopUnit string `json:"stopUnit,omitempty"`
	// StartUnit starts this systemd unit.
	StartUnit string `json:"startUnit,omitempty"`
}

// Engine names a configuration tool.
type Engine string

// The configuration engines.
const (
	EnginePuppet  Engine = "puppet"
	EngineAnsible Engine = "ansible"
	EngineExec    Engine = "exec"
	// EngineFiles runs nothing: the bundle is the folder of an application's program.
	EngineFiles Engine = "files"
)

// Level is the cluster level from which the engine exists.
func (e Engine) Level() int {
	if e == EngineFiles {
		return level.Third
	}
	return level.First
}

// BundleSpec is a packed folder of configuration code and how to run it, or the folder of a program.
type BundleSpec struct {
	// Engine is puppet, ansible or exec; or files, for the folder of an application's program.
	Engine Engine `json:"engine"`
	// Path is the folder to pack, relative to the manifest. The skein command replaces it with digest.
	Path string `json:"path,omitempty"`
	// Include packs further folders. A key is a folder's name in the bundle, and its value is where it is, relative to the manifest.
	Include map[string]string `json:"include,omitempty" level:"3"`
	// Digest is "sha256:" and the hash of the packed folder.
	Digest string `json:"digest,omitempty"`
	// Setup is a program, with its arguments, run in the bundle's folder once before the bundle is first applied.
	Setup []string `json:"setup,omitempty"`
	// Puppet gives the layout of a puppet bundle.
	Puppet *Puppet `json:"puppet,omitempty"`
	// Ansible gives the layout of an ansible bundle.
	Ansible *Ansible `json:"ansible,omitempty"`
}

// Puppet gives paths inside a puppet bundle.
type Puppet struct {
	// Manifest is the entry point. Default manifests/site.pp.
	Manifest string `json:"manifest,omitempty"`
	// ModulePath lists module folders, separated by colons. Default modules.
	ModulePath string `json:"modulePath,omitempty"`
	// HieraConfig is Hiera's configuration. Default hiera.yaml, if the bundle has one.
	HieraConfig string `json:"hieraConfig,omitempty"`
}

// Ansible gives paths inside an ansible bundle.
type Ansible struct {
	// Playbook is the entry point. Default site.yml.
	Playbook string `json:"playbook,omitempty"`
}

// Outcome is the verdict of a configuration run.
type Outcome string

// The outcomes. An apply that succeeded is Clean.
const (
	OutcomeClean       Outcome = "Clean"
	OutcomePending     Outcome = "Pending"
	OutcomeFailed      Outcome = "Failed"
	OutcomeBusy        Outcome = "Busy"
	OutcomeUnreachable Outcome = "Unreachable"
)

// MaxChanges is the most changes that one Result lists.
const MaxChanges = 200

// Result is what one configuration run found. It names resources and properties, never their values.
type Result struct {
	// Outcome is Clean, Pending, Failed, Busy or Unreachable.
	Outcome Outcome `json:"outcome"`
	// Message says why a run failed, and what it left out, such as a skipped play. It omits what differs between machines, so that equal failures group.
	Message string `json:"message,omitempty"`
	// Changes lists what would change, sorted.
	Changes []Change `json:"changes,omitempty"`
	// Omitted counts the changes left out of a list that was too long.
	Omitted int `json:"omitted,omitempty"`
	// Unjudged names, in their order, the tasks that an apply would run and a dry run had to skip. The outcome says nothing about them.
	Unjudged []string `json:"unjudged,omitempty" level:"3"`
}

// Change is one difference between a machine and its configuration.
type Change struct {
	// Resource is what changes, such as File[/etc/motd].
	Resource string `json:"resource"`
	// Property is the part of it that changes, such as content.
	Property string `json:"property,omitempty"`
	// Applied is true if the change really happened during a dry run.
	Applied bool `json:"applied,omitempty"`
	// Discarded is true if a dry run made the change in its overlay, whose files were then thrown away.
	Discarded bool `json:"discarded,omitempty" level:"3"`
}
