package plugin

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/trellis-flow/trellis/graph"
)

// maxAssets bounds, in bytes, all the assets of a workflow. The host keeps them in memory.
const maxAssets = 16 << 20

// Assets declares files, usually an [embed.FS], for an [Element] to load. They are read when the
// workflow is loaded, and keep their paths, so that a script finds the others by relative URLs.
func Assets(files fs.FS) graph.Part {
	d := declare("", "assets", true, nil)
	if d.assets = files; files == nil {
		d.report("the file system is nil")
	}
	return d.part()
}

// readAssets adds the files of from to into.
func readAssets(into map[string][]byte, from fs.FS) error {
	var size int64
	for _, data := range into {
		size += int64(len(data))
	}
	return fs.WalkDir(from, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if _, taken := into[path]; taken {
			return fmt.Errorf("other assets have the path %s too", path)
		}
		info, err := fs.Stat(from, path)
		if err != nil {
			return err
		}
		if size += info.Size(); size > maxAssets {
			return fmt.Errorf("%s takes the assets over their limit of %d MiB", path, maxAssets>>20)
		}
		into[path], err = fs.ReadFile(from, path)
		return err
	})
}

func digest(assets map[string][]byte) string {
	if len(assets) == 0 {
		return ""
	}
	sum := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(assets)) {
		fmt.Fprintf(sum, "%q %d %s", path, len(assets[path]), assets[path])
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}
