package table

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// App names an application's image or bundle. It is empty without one.
func App(app *v1.App) string {
	switch {
	case app == nil:
		return ""
	case app.Image == "":
		return v1.Ref{Kind: v1.KindConfigBundle, Name: app.Bundle}.String()
	}
	if name, digest, pinned := strings.Cut(app.Image, "@"); pinned {
		return name + "@" + Digest(digest)
	}
	return app.Image
}

// Digest shortens a digest as podman does.
func Digest(digest string) string {
	return fmt.Sprintf("%.12s", digest[strings.Index(digest, ":")+1:])
}

// Command joins a command's words, and quotes those whose ends would be unclear.
func Command(words []string) string {
	return strings.Join(each.Map(words, func(word string) string {
		if quoted := strconv.Quote(word); word == "" || strings.ContainsAny(word, " '") || quoted != `"`+word+`"` {
			return quoted
		}
		return word
	}), " ")
}

// appCells has a digest only for what Skein has made: a machine, or a set below a fleet.
func appCells(app *v1.App) []Cell {
	var digest, port string
	if app != nil {
		digest = Digest(app.Digest)
	}
	if app != nil && app.Port != 0 {
		port = strconv.Itoa(app.Port)
	}
	return []Cell{Wide("App", App(app)), Wide("Digest", digest), Wide("Port", port)}
}
