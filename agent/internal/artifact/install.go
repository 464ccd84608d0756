package artifact

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
)

const installTimeout = 15 * time.Minute

// podmanPackages are named as their programs are, in every distribution.
var podmanPackages = []string{"podman", "crun"}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// PodmanInstalled reports whether images can be pulled and run.
func PodmanInstalled() bool {
	return !slices.ContainsFunc(podmanPackages, func(program string) bool { return !installed(program) })
}

// NeedsPodman reports whether InstallPodman must come before the Get of an artifact.
func (s *Store) NeedsPodman(a agentproto.Artifact) bool {
	return a.Repository != "" && s.site.Agent != "" && !PodmanInstalled()
}

// InstallPodman installs it from the distribution.
func InstallPodman(ctx context.Context, commands command.Runner) (err error) {
	ctx, cancel := command.WithTimeout(ctx, installTimeout)
	defer cancel()
	run := func(argv ...string) error {
		// On Ubuntu, needrestart would restart the machine's services.
		return commands.Run(ctx, command.Command{Argv: argv, Env: []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1"}, LogAs: output.App})
	}
	switch {
	case installed("apt-get"):
		install := append([]string{"apt-get", "install", "-qy", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", "-o", "Dpkg::Options::=--force-confold"}, podmanPackages...)
		if err = run(install...); err != nil {
			// An earlier install may have been cut short, and the lists may be stale. The second try tells if these have failed.
			_ = run("dpkg", "--configure", "--pending", "--force-confold")
			_ = run("apt-get", "update", "-q")
			err = run(install...)
		}
	case installed("dnf"): // It waits for its lock by itself.
		err = run(append([]string{"dnf", "install", "-qy", "--refresh", "--setopt=install_weak_deps=False"}, podmanPackages...)...)
	default:
		return Refusal{errors.New("this machine has neither apt-get nor dnf; install podman and crun in its image or its user data")}
	}
	if err != nil {
		return fmt.Errorf("install podman and crun: %w", err)
	}
	return nil
}
