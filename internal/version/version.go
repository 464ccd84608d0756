// Package version reports which build of Skein is running.
package version

import (
	"runtime/debug"
	"strings"
)

// version is set by the linker in release builds.
var version string

// String returns the version, such as "0.1.0".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "0.0.0-dev"
}
