//go:build hosts

package hosts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	registryUser, registryPassword = "puller", "open:se same"
	registryLogins                 = registryUser + ":$2b$04$nU4gdFIR6kyhD6r.k7J2uOQE9x7WUcD5sWN5LtQ5IEvlvju8OsS72\n"
	// imageUser has no account on the hosts.
	imageUser = "4321"
)

// buildShop puts the application where hosts see it as /packages/shop.
var buildShop = sync.OnceValue(func() error {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(packagesDir(), "shop"), "./testdata/shop")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(build)
	return err
})

// shopLayer has the application, and Debian's shell, sleep and psql with their libraries.
var shopLayer = sync.OnceValues(func() (oci.Layer, error) {
	const pack = `programs="/bin/sh /bin/sleep /usr/lib/postgresql/15/bin/psql"
		files=$(chroot "$1" ldd $programs | grep -o '/[^ :]*' | sort -u | cut -c2-)
		tar -chzf "$3" -C "$1" $files -C "$2" shop`
	if err := buildShop(); err != nil {
		return nil, err
	}
	file := filepath.Join(workDir, "shop.tar.gz")
	if _, err := output(exec.Command("sh", "-ec", pack, "-", baseRoot, packagesDir(), file)); err != nil {
		return nil, err
	}
	return tarball.LayerFromFile(file)
})

// registry is Debian's docker-registry, on the switch.
type registry struct {
	t            *testing.T
	address, dir string
	stop         func()
}

var registries atomic.Int32

func newRegistry(t *testing.T, withPassword bool) *registry {
	t.Helper()
	r := &registry{t: t, address: fmt.Sprintf("%s:%d", switchIP, 5000+registries.Add(1)), dir: t.TempDir()}
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q}\n", r.dir, r.address)
	if withPassword {
		config += "auth: {htpasswd: {realm: test, path: " + r.dir + "/logins}}\n"
	}
	must(t, errors.Join(os.WriteFile(r.dir+"/config.yml", []byte(config), 0o600), os.WriteFile(r.dir+"/logins", []byte(registryLogins), 0o600)))
	r.start()
	return r
}

// announce tells servers that the registry has no certificate, and sets their heartbeat in the same restart.
func (r *registry) announce(heartbeat string, servers ...*host) {
	r.t.Helper()
	for _, server := range servers {
		server.run(`sed -i '/^\(timing\|registries\):/,/^$/d' /etc/skein/controld.yaml
			printf '\ntiming: {heartbeat: %s}\nregistries: {plainHTTP: ["%s"]}\n' "$@" >>/etc/skein/controld.yaml
			systemctl restart skein-controld`, heartbeat, r.address)
	}
}

func (r *registry) start() {
	r.t.Helper()
	serve := exec.Command("docker-registry", "serve", r.dir+"/config.yml")
	must(r.t, serve.Start())
	r.stop = sync.OnceFunc(func() {
		_ = serve.Process.Kill()
		_ = serve.Wait()
	})
	r.t.Cleanup(r.stop)
	must(r.t, eventually(func() error {
		_, err := fetch("http://" + r.address)
		return err
	}))
}

// push stores a version of the application. It returns its name, and the file of the one layer that is its own.
func (r *registry) push(version string) (image, ownLayer string) {
	r.t.Helper()
	base, err := shopLayer()
	must(r.t, err)
	dir := r.t.TempDir()
	local(r.t, "sh", "-ec", `cd "$1"; printf %s "$2" >version; chmod 644 version; tar -czf layer version`, "-", dir, version)
	own, err := tarball.LayerFromFile(dir + "/layer")
	must(r.t, err)
	built, err := mutate.ConfigFile(empty.Image, &oci.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: oci.RootFS{Type: "layers"}, Config: oci.Config{
		User: imageUser, Entrypoint: []string{"/shop"}, Cmd: []string{"default"}, Env: []string{"PATH=/bin:/usr/lib/postgresql/15/bin", "VERSION=" + version},
	}})
	must(r.t, err)
	built, err = mutate.AppendLayers(built, base, own)
	must(r.t, err)
	ref, err := name.ParseReference(r.address+"/acme/shop:"+version, name.Insecure, name.StrictValidation)
	must(r.t, err)
	// Most real images are an index of builds, whose digest is not that of the one that podman runs.
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: built, Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: runtime.GOARCH}}})
	must(r.t, remote.WriteIndex(ref, index, remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword})))
	digest, err := own.Digest()
	must(r.t, err)
	return ref.String(), filepath.Join(r.dir, "docker/registry/v2/blobs/sha256", digest.Hex[:2], digest.Hex, "data")
}
