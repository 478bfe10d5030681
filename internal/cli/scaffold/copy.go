package scaffold

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

// CopyDir is where a project keeps its copy of Trellis.
const CopyDir = "third_party/trellis"

// manifestFile, in the copy, tells the files that Trellis wrote from those that a person has.
const manifestFile = "manifest.json"

// manifest holds the digest of each file.
type manifest map[string]string

func manifestOf(files map[string][]byte) manifest {
	m := manifest{}
	for name, text := range files {
		m[name] = digest(text)
	}
	return m
}

// digest ignores the line endings, which git may change.
func digest(text []byte) string {
	sum := sha256.Sum256(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")))
	return hex.EncodeToString(sum[:])
}

func readManifest(dir string) (m manifest, _ error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	return m, err
}

// writeCopy writes the manifest last, so an upgrade that was cut short can be run again.
func writeCopy(dir string, files map[string][]byte) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := renameio.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(manifestOf(files), "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, manifestFile), append(text, '\n'), 0o644)
}

// Stale reports whether the project in dir has a copy that another version of Trellis wrote.
func Stale(dir string, source fs.FS) bool {
	has, err := readManifest(filepath.Join(dir, CopyDir))
	if err != nil {
		return false
	}
	carried, err := loader.Carried(source)
	return err == nil && !maps.Equal(has, manifestOf(carried))
}

// Upgrade updates the copy in the project in dir, and reports whether it differed.
// If that would lose something that a person wrote, it changes nothing.
func Upgrade(dir string, source fs.FS) (changed bool, _ error) {
	carried, err := loader.Carried(source)
	if err != nil {
		return false, err
	}
	dir = filepath.Join(dir, CopyDir)
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("there is no %s to upgrade; run this at the top of a project, or make one with trellis init", dir)
	} else if err != nil {
		return false, err
	}
	defer root.Close()
	remedy := "move " + dir + " out of the way, and run trellis init for a new copy"
	old, err := readManifest(dir)
	if err != nil {
		return false, fmt.Errorf("cannot tell which files Trellis wrote: %w; %s", err, remedy)
	}

	wanted := manifestOf(carried)
	var edited, dropped []string
	either := maps.Clone(wanted)
	maps.Copy(either, old)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		text, err := root.ReadFile(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			changed = true
		case err != nil:
			return false, fmt.Errorf("%w; %s", err, remedy)
		case digest(text) == wanted[name]:
		case digest(text) != old[name]:
			edited = append(edited, name)
		case wanted[name] == "":
			changed, dropped = true, append(dropped, name)
		default:
			changed = true
		}
	}
	if len(edited) > 0 {
		return false, fmt.Errorf("an upgrade would lose the edits to %s; undo them, or %s", strings.Join(edited, ", "), remedy)
	}
	if !changed && maps.Equal(old, wanted) {
		return false, nil
	}
	for _, name := range dropped {
		if err := root.Remove(name); err != nil {
			return true, err
		}
	}
	return true, writeCopy(dir, carried)
}
