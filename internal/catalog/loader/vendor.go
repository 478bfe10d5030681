package loader

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// vendored is a module in vendor/modules.txt.
type vendored struct {
	module.Version
	goVersion   string
	hasPackages bool
}

// readVendor returns the modules that go build would take from root's vendor directory, given the
// go line of the module or workspace there. It is nil if that would ignore the directory.
func (b *build) readVendor(root string, goLine *modfile.Go, workspace bool) ([]vendored, error) {
	list, err := readOptional(filepath.Join(root, "vendor", "modules.txt"))
	byDefault := b.modFlag == "" && goLine != nil && !older(goLine.Version, "1.14")
	if err != nil || !byDefault && b.modFlag != "vendor" || strings.HasPrefix(string(list), "## workspace") != workspace {
		return nil, err
	}
	var modules []vendored
	for line := range strings.Lines(string(list)) {
		switch words := strings.Fields(line); {
		case len(words) >= 3 && words[0] == "#" && semver.IsValid(words[2]):
			modules = append(modules, vendored{Version: module.Version{Path: words[1], Version: words[2]}, goVersion: "1.16"})
		case len(modules) == 0:
		case len(words) == 1:
			modules[len(modules)-1].hasPackages = true
		case len(words) >= 3 && words[0] == "##":
			if i := slices.Index(words[:len(words)-1], "go"); i >= 0 {
				modules[len(modules)-1].goVersion = strings.TrimSuffix(words[i+1], ";")
			}
		}
	}
	return modules, nil
}

// checkVendor refuses, as go build does, a vendor directory that has fallen behind the go.mod in root.
func checkVendor(root string, mod *modfile.File, modules []vendored) error {
	for _, r := range mod.Require {
		if len(modules) > 0 && r.Mod.Path != ModulePath && !slices.ContainsFunc(modules, func(v vendored) bool { return v.Version == r.Mod }) {
			return fmt.Errorf("%s requires %s, which vendor/modules.txt does not list; run go mod vendor", filepath.Join(root, "go.mod"), r.Mod)
		}
	}
	return nil
}

// useVendor has replace point each module at its copy under root/vendor, to which the overlay adds a go.mod.
// Go's own vendor mode would refuse the modules that the build adds.
func (b *build) useVendor(root string, modules []vendored, replace func(oldPath, oldVersion, newPath, newVersion string) error) error {
	c, err := b.loader.carried()
	if err != nil {
		return err
	}
	for i, v := range modules {
		tooOld := slices.ContainsFunc(c.requires, func(need module.Version) bool {
			return need.Path == v.Path && (!v.hasPackages || semver.Compare(v.Version.Version, need.Version) < 0)
		})
		if tooOld || v.Path == ModulePath {
			continue
		}
		name := filepath.Join("vendored", strconv.Itoa(i), "go.mod")
		dir := filepath.Join(b.scratch, filepath.Dir(name))
		if v.hasPackages {
			dir = filepath.Join(root, "vendor", filepath.FromSlash(v.Path))
			b.overlay[filepath.Join(dir, "go.mod")] = filepath.Join(b.scratch, name)
		}
		err = errors.Join(err, b.write(name, fmt.Appendf(nil, "module %q\n\ngo %s\n", v.Path, v.goVersion)), replace(v.Path, "", dir, ""))
	}
	return err
}
