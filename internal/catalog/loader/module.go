package loader

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// enter sets the build up for the code in dir, so that Trellis's packages
// resolve: to the author's own copy if their module has one, and otherwise to
// the carried one, through a scratch copy of their go.mod or go.work.
func (b *build) enter(ctx context.Context, dir string) error {
	b.dir = dir
	out, err := b.goCommand(ctx, "env", "-json", "GOMOD", "GOWORK", "GONOPROXY", "GOVCS", "GOFLAGS", "GOVERSION", "GOTOOLCHAIN")
	if err != nil {
		return err
	}
	var env struct{ GOMOD, GOWORK, GONOPROXY, GOVCS, GOFLAGS, GOVERSION, GOTOOLCHAIN string }
	if err := json.Unmarshal(out, &env); err != nil {
		return fmt.Errorf("reading go env: %w", err)
	}
	if err := b.chooseGo(ctx, env.GOVERSION, env.GOTOOLCHAIN); err != nil {
		return err
	}
	for flag := range strings.FieldsSeq(env.GOFLAGS) {
		if value, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "mod="); ok {
			b.modFlag = value
		}
	}
	// Whatever a go.mod says, no proxy is asked for Trellis, and no repository.
	b.env = append(b.env,
		"GONOPROXY="+strings.TrimSuffix(ModulePath+","+env.GONOPROXY, ","),
		"GOVCS="+strings.TrimSuffix(ModulePath+":off,"+env.GOVCS, ","))

	if env.GOMOD == "" || env.GOMOD == os.DevNull {
		b.dir, b.env, b.flags = filepath.Join(b.scratch, "module"), append(b.env, "GOWORK=off"), []string{"-mod=readonly"}
		return b.writeOwnModule()
	}
	b.root = filepath.Dir(env.GOMOD)
	if env.GOWORK != "" && env.GOWORK != "off" {
		work, err := readWork(env.GOWORK)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(work.Use, func(u *modfile.Use) bool { return under(filepath.Dir(env.GOWORK), u.Path) == b.root }) {
			return b.enterWorkspace(env.GOWORK, work)
		}
		b.env = append(b.env, "GOWORK=off")
	}
	mod, err := readMod(env.GOMOD)
	if err != nil || hasTrellis(b.root, mod) {
		return err
	}
	sums, err := readOptional(filepath.Join(b.root, "go.sum"))
	if err != nil {
		return err
	}
	modules, err := b.readVendor(b.root, mod.Go, false)
	if err := cmp.Or(err, checkVendor(b.root, mod, modules)); err != nil {
		return err
	}
	for _, v := range modules { // before Go 1.17, a go.mod left out what its requirements require
		err = errors.Join(err, mod.AddRequire(v.Path, v.Version.Version))
	}
	if err := errors.Join(err, b.useVendor(b.root, modules, mod.AddReplace)); err != nil {
		return err
	}
	b.modFile = filepath.Join(b.scratch, "module", "go.mod")
	b.flags = []string{"-mod=readonly", "-modfile=" + b.modFile}
	return b.writeModule(mod, sums)
}

// hasTrellis reports whether the module in root is Trellis, or brings a copy of it.
func hasTrellis(root string, mod *modfile.File) bool {
	if mod.Module != nil && mod.Module.Mod.Path == ModulePath {
		return true
	}
	required := slices.ContainsFunc(mod.Require, func(r *modfile.Require) bool { return r.Mod.Path == ModulePath })
	return required && (replacesTrellis(root, mod.Replace) || exists(filepath.Join(root, "vendor", ModulePath)))
}

// replacesTrellis ignores a replacement by a directory that is no longer there.
func replacesTrellis(root string, replacements []*modfile.Replace) bool {
	return slices.ContainsFunc(replacements, func(r *modfile.Replace) bool {
		return r.Old.Path == ModulePath && (r.New.Version != "" || exists(filepath.Join(under(root, r.New.Path), "go.mod")))
	})
}

// writeOwnModule writes a module that requires Trellis and nothing else.
func (b *build) writeOwnModule() error {
	mod := new(modfile.File)
	if err := mod.AddModuleStmt("trellis.invalid/flow"); err != nil {
		return err
	}
	return b.writeModule(mod, nil)
}

// writeModule writes mod and sums to the scratch directory, with the carried module added.
func (b *build) writeModule(mod *modfile.File, sums []byte) error {
	c, place, err := b.loader.placeCarried()
	if err != nil {
		return err
	}
	if mod.Go == nil || older(mod.Go.Version, c.goVersion) {
		mod.DropToolchainStmt()
		err = mod.AddGoStmt(c.goVersion)
	}
	for _, need := range append([]module.Version{{Path: ModulePath, Version: "v0.0.0"}}, c.requires...) {
		if !slices.ContainsFunc(mod.Require, func(r *modfile.Require) bool {
			return r.Mod.Path == need.Path && semver.Compare(r.Mod.Version, need.Version) >= 0
		}) {
			err = errors.Join(err, mod.AddRequire(need.Path, need.Version))
		}
	}
	if err := errors.Join(err, mod.AddReplace(ModulePath, "", place, "")); err != nil {
		return err
	}
	mod.Cleanup()
	return errors.Join(
		b.write("module/go.mod", modfile.Format(mod.Syntax)),
		b.write("module/go.sum", slices.Concat(sums, []byte("\n"), c.files["go.sum"])))
}

// enterWorkspace adds a module of the build's own to a copy of go.work, unless the workspace has Trellis.
func (b *build) enterWorkspace(path string, work *modfile.WorkFile) error {
	root := filepath.Dir(path)
	if replacesTrellis(root, work.Replace) {
		return nil
	}
	c, place, err := b.loader.placeCarried()
	if err != nil {
		return err
	}
	copied := &modfile.WorkFile{Syntax: new(modfile.FileSyntax)}
	goVersion := c.goVersion
	if work.Go != nil && older(goVersion, work.Go.Version) {
		goVersion = work.Go.Version
	}
	errs := []error{copied.AddGoStmt(goVersion), copied.AddUse(filepath.Join(b.scratch, "module"), "")}
	for _, use := range work.Use {
		dir := under(root, use.Path)
		mod, err := readMod(filepath.Join(dir, "go.mod"))
		if err != nil || hasTrellis(dir, mod) {
			return err
		}
		errs = append(errs, copied.AddUse(dir, ""))
	}
	for _, r := range work.Replace {
		if r.New.Version == "" {
			r.New.Path = under(root, r.New.Path)
		}
		errs = append(errs, copied.AddReplace(r.Old.Path, r.Old.Version, r.New.Path, r.New.Version))
	}
	for _, d := range work.Godebug {
		errs = append(errs, copied.AddGodebug(d.Key, d.Value))
	}
	modules, err := b.readVendor(root, work.Go, true)
	errs = append(errs, err, b.useVendor(root, modules, copied.AddReplace), copied.AddReplace(ModulePath, "", place, ""))
	copied.Cleanup()
	sums, err := readOptional(path + ".sum")
	b.env, b.flags = append(b.env, "GOWORK="+filepath.Join(b.scratch, "go.work")), []string{"-mod=readonly"}
	return errors.Join(append(errs, err, b.writeOwnModule(), b.write("go.work", modfile.Format(copied.Syntax)), b.write("go.work.sum", sums))...)
}

func readMod(path string) (*modfile.File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return modfile.Parse(path, data, nil)
}

func readWork(path string) (*modfile.WorkFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return modfile.ParseWork(path, data, nil)
}

func readOptional(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func older(a, b string) bool { return version.Compare("go"+a, "go"+b) < 0 }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// under returns path, read from dir.
func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
