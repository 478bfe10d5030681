// Package scaffold makes the project of trellis init. Trellis is not a published
// module, so a project holds a copy of the packages that authors import.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

//go:embed template
var template embed.FS

// Report says what Init did. Its paths are relative to the project.
type Report struct {
	Created []string `json:"created"`
	// Kept holds the files that were there already.
	Kept []string `json:"kept"`
	// Commands are left to the user, because they change a go.mod that Init did not write.
	Commands []string `json:"commands"`
}

// Example is the workflow's file, which only a project with no flows is given.
const Example = "flows/hello.go"

// Init adds to dir what it lacks of a project, and changes no file that is there. source is Trellis's.
func Init(dir string, source fs.FS) (Report, error) {
	carried, err := loader.Carried(source)
	if err != nil {
		return Report{}, err
	}
	p := project{dir: dir, Report: Report{Created: []string{}, Kept: []string{}, Commands: []string{}}}
	if err := p.addModule(carried); err != nil {
		return p.Report, err
	}
	files := [][2]string{{"trellis.toml", "trellis.toml"}, {".gitignore", "gitignore"}, {"AGENTS.md", "AGENTS.md.txt"}}
	// Beside other flows, the example's package or names might clash.
	if flows, _ := os.ReadDir(filepath.Join(dir, "flows")); len(flows) > 0 {
		p.Kept = append(p.Kept, "flows")
	} else {
		files = append(files, [2]string{Example, "hello.go.txt"}, [2]string{"flows/hello_test.go", "hello_test.go.txt"})
	}
	for _, f := range files {
		text, err := template.ReadFile("template/" + f[1])
		if err == nil {
			err = p.create(f[0], text)
		}
		if err != nil {
			return p.Report, err
		}
	}
	return p.Report, nil
}

type project struct {
	dir string
	Report
}

func (p *project) addModule(carried map[string][]byte) error {
	path := filepath.Join(p.dir, "go.mod")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := p.addCopy(carried); err != nil {
			return err
		}
		if text, err = newModule(p.dir, carried["go.mod"]); err != nil {
			return err
		}
		return errors.Join(p.create("go.sum", carried["go.sum"]), p.create("go.mod", text))
	}
	if err != nil {
		return err
	}
	mod, err := modfile.Parse(path, text, nil)
	if err != nil {
		return err
	}
	p.Kept = append(p.Kept, "go.mod")
	i := slices.IndexFunc(mod.Replace, func(r *modfile.Replace) bool { return r.Old.Path == loader.ModulePath })
	switch {
	case mod.Module != nil && mod.Module.Mod.Path == loader.ModulePath, i >= 0 && mod.Replace[i].New.Path != "./"+CopyDir:
		return nil // It has a checkout.
	case i < 0:
		p.Commands = []string{fmt.Sprintf("go mod edit -replace=%s=./%s", loader.ModulePath, CopyDir), "go mod tidy"}
		if exists(filepath.Join(p.dir, "vendor", "modules.txt")) {
			p.Commands = append(p.Commands, "go mod vendor")
		}
	}
	return p.addCopy(carried)
}

func (p *project) addCopy(carried map[string][]byte) error {
	dir := filepath.Join(p.dir, CopyDir)
	if exists(dir) {
		p.Kept = append(p.Kept, CopyDir)
		return nil
	}
	if err := writeCopy(dir, carried); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	p.Created = append(p.Created, CopyDir)
	return nil
}

// newModule returns a go.mod that is named after dir, and needs no tidying.
func newModule(dir string, trellisMod []byte) ([]byte, error) {
	trellis, err := modfile.Parse("go.mod", trellisMod, nil)
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	name := "example.com/" + filepath.Base(dir)
	if module.CheckPath(name) != nil {
		name = "example.com/project"
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, "module %s\n\ngo %s\n\nrequire %s v0.0.0\n", name, trellis.Go.Version, loader.ModulePath)
	for _, r := range trellis.Require {
		fmt.Fprintf(&b, "\nrequire %s %s // indirect\n", r.Mod.Path, r.Mod.Version)
	}
	fmt.Fprintf(&b, "\n// Commit this copy, and update it with trellis init --upgrade.\nreplace %s => ./%s\n", loader.ModulePath, CopyDir)
	return b.Bytes(), nil
}

func (p *project) create(name string, text []byte) error {
	path := filepath.Join(p.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		p.Kept = append(p.Kept, name)
		return nil
	} else if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path)) // or the next call would keep half a file
	}
	p.Created = append(p.Created, name)
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
