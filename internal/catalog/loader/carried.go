package loader

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
)

// ModulePath is Trellis's. It is not published, so every build replaces it with a directory.
const ModulePath = "github.com/trellis-flow/trellis"

// carried is the part of Trellis that authors import, as a module of its own.
type carried struct {
	files map[string][]byte
	// goVersion and requires are those of its go.mod, which names only what the files import.
	goVersion string
	requires  []module.Version
	digest    string
}

func readCarried(source fs.FS) (*carried, error) {
	c := &carried{files: map[string][]byte{}}
	var imports []string
	err := fs.WalkDir(source, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && d.Name() == "testdata":
			return fs.SkipDir
		case d.IsDir() || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		if c.files[name], err = fs.ReadFile(source, name); err != nil || !strings.HasSuffix(name, ".go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, c.files[name], parser.ImportsOnly)
		if err == nil {
			imports = append(imports, importsOf(file)...)
		}
		return err
	})
	if err == nil {
		err = c.trim(imports)
	}
	if err != nil {
		return nil, fmt.Errorf("reading Trellis's embedded source: %w", err)
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		fmt.Fprintf(sum, "%s\x00%d\x00%s", name, len(c.files[name]), c.files[name])
	}
	c.digest = hex.EncodeToString(sum.Sum(nil))[:16]
	return c, nil
}

// trim drops the host's requirements from go.mod, where they would raise the versions of an author's own.
func (c *carried) trim(imports []string) error {
	whole, err := modfile.ParseLax("go.mod", c.files["go.mod"], nil)
	if err != nil {
		return err
	}
	if whole.Go == nil {
		return errors.New("go.mod names no Go version")
	}
	c.goVersion = whole.Go.Version
	text := fmt.Appendf(nil, "module %s\n\ngo %s\n", ModulePath, c.goVersion)
	for _, r := range whole.Require {
		if slices.ContainsFunc(imports, func(path string) bool { return within(path, r.Mod.Path) }) {
			c.requires = append(c.requires, r.Mod)
			text = fmt.Appendf(text, "\nrequire %s %s\n", r.Mod.Path, r.Mod.Version)
		}
	}
	c.files["go.mod"] = text
	return nil
}

// within reports whether a slash-separated path is root or lies under it.
func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func (c *carried) write(dir string) error {
	for name, data := range c.files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// place returns a directory under parent that holds the module. Its name
// depends on the content alone, so Go's build cache serves every project and every start.
func (c *carried) place(parent string) (string, error) {
	dir := filepath.Join(parent, "module-"+c.digest)
	if _, err := os.Stat(dir); err == nil {
		_ = os.Chtimes(dir, time.Time{}, time.Now()) // at worst it is pruned, and written again
		return dir, c.repair(dir)
	}
	prune(parent)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, "draft-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err := c.write(draft); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return dir, nil
}

// prune removes the modules of other versions of Trellis that nothing has used for a month.
func prune(parent string) {
	entries, _ := os.ReadDir(parent) // tidying is not worth failing a build for
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasPrefix(e.Name(), "module-") && time.Since(info.ModTime()) > 30*24*time.Hour {
			_ = os.RemoveAll(filepath.Join(parent, e.Name()))
		}
	}
}

// repair writes the module again if a cache cleaner has taken part of it.
func (c *carried) repair(dir string) error {
	for name, data := range c.files {
		if info, err := os.Stat(filepath.Join(dir, filepath.FromSlash(name))); err != nil || info.Size() != int64(len(data)) {
			return c.write(dir)
		}
	}
	return nil
}

// Carried returns by path the files of the part of Trellis that authors import: a
// module for a go.mod to name in a replace directive. Its go.sum covers what it requires.
func Carried(source fs.FS) (map[string][]byte, error) {
	c, err := readCarried(source)
	if err != nil {
		return nil, err
	}
	return c.files, nil
}

// placeCarried puts the module in the user's cache or, for a user who has none, in the loader's directory.
func (l *Loader) placeCarried() (*carried, string, error) {
	c, err := l.carried()
	if err != nil {
		return nil, "", err
	}
	if cache, err := os.UserCacheDir(); err == nil {
		if dir, err := c.place(filepath.Join(cache, "trellis")); err == nil {
			return c, dir, nil
		}
	}
	own, err := l.dir()
	if err != nil {
		return nil, "", err
	}
	dir, err := c.place(own)
	return c, dir, err
}
