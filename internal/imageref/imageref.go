// Package imageref reads the name of a container image, as Docker would.
package imageref

import "github.com/google/go-containerregistry/pkg/name"

// Parse reads a name with a tag, a digest, both or neither.
func Parse(image string) (name.Reference, error) { return name.ParseReference(image) }

// Repository returns a valid image's registry and path. It is never a short name, whose meaning podman leaves to each machine.
func Repository(image string) string {
	ref, err := Parse(image)
	if err != nil {
		return ""
	}
	if repository := ref.Context(); repository.RegistryStr() == name.DefaultRegistry {
		return "docker.io/" + repository.RepositoryStr()
	}
	return ref.Context().Name()
}
