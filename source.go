package trellis

import (
	"embed"
	"io/fs"
	"runtime/debug"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

// All of graph, and the internal packages that it imports.
//
//go:embed go.mod go.sum docs/reference.md all:graph internal/clip internal/clock internal/flow internal/link internal/machine internal/schema internal/wire internal/workspace/git
var source embed.FS

// Source returns the source of the packages that authors import, with this
// module's go.mod and go.sum. Targets are built against it, so they need no checkout of Trellis.
func Source() fs.FS { return source }

// version is set by the linker for a release.
var version string

// Version returns the version of Trellis, or "devel" if the build recorded none.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path == loader.ModulePath && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
