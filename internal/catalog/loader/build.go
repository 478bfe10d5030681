package loader

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// generatedFile is the name of the generated main, which exists only in the overlay.
const generatedFile = "trellis_generated_main.go"

// flowMark is a linker flag that does nothing. Go records it in the executable, where it tells a flow program from any other.
const flowMark = "-X main.trellisFlow=1"

// build is one compilation of a target.
type build struct {
	loader  *Loader
	scratch string
	attr    string
	kind    kind
	where   string

	// root is the author's module; empty if there is none.
	root string
	// dir, env and flags are those of the go command. modFile is its copy of the author's go.mod, if it has one.
	dir     string
	env     []string
	flags   []string
	modFile string
	// modFlag is the value of -mod in the author's GOFLAGS.
	modFlag string
	// overlay maps the paths that the go command reads to what it gets.
	overlay map[string]string
	// files are the command's arguments, and home is the directory of the target's code.
	files []string
	home  string
	// sources are the files in home that are built.
	sources []string
}

func (b *build) run(ctx context.Context, kind kind, where, output string) error {
	b.kind, b.where, b.overlay = kind, where, map[string]string{}
	var err error
	switch kind {
	case goFile:
		err = b.planFile(ctx, where)
	case directory:
		err = b.planDirectory(ctx, where)
	default:
		err = b.planImport(ctx, where)
	}
	if err != nil {
		return err
	}
	if err := b.writeOverlay(); err != nil {
		return err
	}
	// Paths stay whole, since errors and the source view show them. Without symbol tables, linking is quicker.
	_, err = b.withModules(ctx, "build", append([]string{"-o", output, "-trimpath=false", "-buildvcs=false", "-ldflags=-s -w " + flowMark}, b.files...)...)
	return err
}

const overlayFile = "overlay.json"

func (b *build) writeOverlay() error {
	overlay, err := json.Marshal(map[string]any{"Replace": b.overlay})
	if err != nil {
		return err
	}
	return b.write(overlayFile, overlay)
}

func (b *build) planFile(ctx context.Context, path string) error {
	file := readSource(path)
	b.home = filepath.Dir(path)
	if err := b.enter(ctx, b.home); err != nil {
		return err
	}
	neighbours, err := b.readPackage(ctx, b.home)
	if err != nil {
		return err
	}
	return b.planMain(filesToBuild(file, neighbours), []*source{file})
}

func (b *build) planDirectory(ctx context.Context, dir string) error {
	b.home = dir
	if err := b.enter(ctx, dir); err != nil {
		return err
	}
	files, err := b.readPackage(ctx, dir)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("%s has no Go files; name a file or a package's directory", dir)
	}
	if b.root == "" || files[0].syntax.Name.Name == "main" {
		return b.planMain(files, files)
	}
	pkg, err := b.find(ctx, ".")
	if err != nil {
		return err
	}
	return b.planImporter(pkg, files)
}

func (b *build) planImport(ctx context.Context, path string) error {
	cwd, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := b.enter(ctx, cwd); err != nil {
		return err
	}
	pkg, err := b.find(ctx, path)
	if err != nil {
		return fmt.Errorf("%s is neither a path from %s nor a package of the module there: %w", path, cwd, err)
	}
	b.home = pkg.Dir
	files, err := b.readPackage(ctx, pkg.Dir)
	if err != nil {
		return err
	}
	if pkg.Name != "main" {
		return b.planImporter(pkg, files)
	}
	if !pkg.editable() {
		return fmt.Errorf("%s is a program of another module, which Go cannot import; name a package that is not main", path)
	}
	return b.planMain(files, files)
}

// listed is what go list says of a package.
type listed struct {
	ImportPath, Name, Dir string
	EmbedFiles            []string
	Error                 *struct{ Err string }
	Module                *struct {
		Main    bool
		GoMod   string
		Replace *struct{ Version string }
	}
}

// editable reports whether the package is the author's, and not a copy in the module cache or Go's own.
func (p listed) editable() bool {
	return p.Module != nil && (p.Module.Main || p.Module.Replace != nil && p.Module.Replace.Version == "")
}

func (b *build) find(ctx context.Context, path string) (pkg listed, _ error) {
	if slices.Contains([]string{"all", "std", "cmd", "tool", "work"}, path) {
		return pkg, errors.New("the go command reads that name as a package pattern")
	}
	if err := b.writeOverlay(); err != nil {
		return pkg, err
	}
	out, err := b.withModules(ctx, "list", "-e", "-find", "-json=ImportPath,Name,Dir,Module,Error", "--", path)
	if err != nil {
		return pkg, err
	}
	if err := json.Unmarshal(out, &pkg); err != nil {
		return pkg, fmt.Errorf("reading go list: %w", err)
	}
	if pkg.Error != nil && pkg.Dir == "" {
		return pkg, errors.New(b.explain(pkg.Error.Err))
	}
	return pkg, nil
}

// planMain builds files as one main package, whatever they call theirs. That
// works without a module, and for code that cannot be imported.
func (b *build) planMain(files, exporters []*source) error {
	if err := b.take(files); err != nil {
		return err
	}
	for _, f := range files {
		if first := files[0]; f.syntax.Name.Name != first.syntax.Name.Name {
			return fmt.Errorf("%s and %s belong to different packages; name one file", first.path, f.path)
		}
		if name := filepath.Base(f.path); strings.ContainsAny(name[:1], "_.-") {
			return fmt.Errorf("%s begins with %q, and Go builds no such file; rename it", name, name[:1])
		}
		if err := b.add(f.path, f.asMain()); err != nil {
			return err
		}
	}
	return b.add(filepath.Join(b.home, generatedFile), b.generate("", exporters))
}

// planImporter builds a main package that imports pkg.
func (b *build) planImporter(pkg listed, files []*source) error {
	if err := b.take(files); err != nil {
		return err
	}
	dir := b.dir
	if pkg.editable() {
		dir = pkg.Dir // from below the package, even an internal one may be imported
	}
	return b.add(filepath.Join(dir, "trellis_generated", generatedFile), b.generate(pkg.ImportPath, files))
}

// take records the target's files, and returns the syntax errors of all.
func (b *build) take(files []*source) error {
	var errs []error
	for _, f := range files {
		b.sources, errs = append(b.sources, f.path), append(errs, f.broken)
	}
	if err := errors.Join(errs...); err != nil {
		return errors.New(b.explain(err.Error()))
	}
	return nil
}

// add makes path an argument of the build, with text as its content.
func (b *build) add(path string, text []byte) error {
	name := filepath.Join("overlay", strconv.Itoa(len(b.files)), filepath.Base(path))
	b.files, b.overlay[path] = append(b.files, path), filepath.Join(b.scratch, name)
	return b.write(name, text)
}

// generate writes the main that offers the files' exported names, as those of
// package importPath if that is set. Which of them are workflows is for the program to say.
func (b *build) generate(importPath string, files []*source) []byte {
	var attrs []attribute
	for _, f := range files {
		attrs = append(attrs, f.attrs...)
	}
	// With its one attribute alone, a program built for where:Attr is a target without the :Attr.
	if i := slices.IndexFunc(attrs, func(a attribute) bool { return a.name == b.attr }); i >= 0 {
		attrs = attrs[i : i+1]
	}
	text := fmt.Appendf(nil, "package main\n\nimport trellis_program %q\n", ModulePath+"/graph/program")
	qualifier := ""
	switch {
	case importPath != "" && len(attrs) == 0:
		text = fmt.Appendf(text, "import _ %q\n", importPath)
	case importPath != "":
		text, qualifier = fmt.Appendf(text, "import target %q\n", importPath), "target."
	}
	text = append(text, "\nfunc main() {\n\ttrellis_program.Main(map[string]interface{}{\n"...)
	for _, a := range attrs {
		reference := qualifier + a.name
		if a.variable {
			reference = "&" + reference
		}
		text = fmt.Appendf(text, "\t\t%q: %s,\n", a.name, reference)
	}
	return append(text, "\t})\n}\n"...)
}

func (b *build) write(name string, data []byte) error {
	path := filepath.Join(b.scratch, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// withModules runs a go command that loads packages.
func (b *build) withModules(ctx context.Context, command string, args ...string) ([]byte, error) {
	overlay := "-overlay=" + filepath.Join(b.scratch, overlayFile)
	args = slices.Concat([]string{command, overlay}, b.flags, args)
	out, err := b.goCommand(ctx, args...)
	if err != nil && b.modFile != "" && strings.Contains(err.Error(), "updates to go.mod needed") {
		// What Trellis requires has requirements of its own that are newer than the author's.
		if _, err := b.goCommand(ctx, "list", "-e", "-m", "-mod=mod", overlay, "-modfile="+b.modFile, "all"); err != nil {
			return nil, err
		}
		return b.goCommand(ctx, args...)
	}
	return out, err
}

func (b *build) goCommand(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = b.dir
	cmd.Env = slices.Concat(environment(), []string{"PWD=" + b.dir, "GO111MODULE=on", "GOOS=" + runtime.GOOS, "GOARCH=" + runtime.GOARCH}, b.env)
	if b.loader != nil { // without one, it only reads the toolchain's settings
		cmd.Env = b.loader.options.Secrets.Withhold(cmd.Env)
	}
	// The compiler and the linker go with the command.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = 2 * time.Second
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("the go command is not on PATH; install Go (https://go.dev/dl), or serve a program made elsewhere by trellis build")
	case err != nil && stderr.Len() > 0:
		return nil, errors.New(b.explain(stderr.String()))
	case err != nil:
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return out, nil
}

// position matches the file in which a line of the go command's output places an error.
var position = regexp.MustCompile(`(?m)^(\s*)([^\s#][^\n:]*\.go)(:\d+)`)

// explain rewrites the go command's output in the author's terms.
func (b *build) explain(output string) string {
	cwd, _ := os.Getwd() // without it, paths stay absolute
	output = position.ReplaceAllStringFunc(output, func(match string) string {
		parts := position.FindStringSubmatch(match)
		path := under(b.dir, parts[2])
		for original, copied := range b.overlay {
			if path == copied {
				path = original
			}
		}
		if relative, err := filepath.Rel(cwd, path); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
		return parts[1] + path + parts[3]
	})
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(output), "\n"), func(line string) bool {
		return strings.HasPrefix(line, "# ") || strings.HasPrefix(line, "go: downloading ") || line == "package command-line-arguments"
	})
	output = strings.ReplaceAll(strings.Join(lines, "\n"), ": import lookup disabled by -mod=readonly", "")
	missing := strings.Contains(output, "provides package") || strings.Contains(output, "providing package")
	switch {
	case missing && strings.Contains(output, "package "+ModulePath):
		output += "\nA target can import " + ModulePath + "/graph and the packages under it. For more of Trellis, its go.mod must replace that module with a checkout."
	case missing && b.root == "":
		output += "\nWithout a go.mod, a target can import only the standard library and Trellis. Make a module (trellis init, or go mod init) and go get the rest."
	case missing && !strings.Contains(output, "go get"):
		output += "\nAdd it to the module in " + b.root + " with go get."
	}
	return output
}

// inputs lists the directories of the target's package and of the author's
// packages that it imports, the files that they embed, and the module's go.mod.
func (b *build) inputs(ctx context.Context) []string {
	paths := []string{b.home}
	if b.root != "" {
		paths = append(paths, filepath.Join(b.root, "go.mod"))
	}
	// On an error, the target's own directory is still worth watching.
	out, _ := b.withModules(ctx, "list", append([]string{"-e", "-deps", "-json=ImportPath,Dir,Module,EmbedFiles"}, b.files...)...)
	for packages := json.NewDecoder(bytes.NewReader(out)); ; {
		var pkg listed
		if packages.Decode(&pkg) != nil {
			slices.Sort(paths)
			return slices.Compact(paths)
		}
		trellis := within(pkg.ImportPath, ModulePath+"/graph") || within(pkg.ImportPath, ModulePath+"/internal")
		if pkg.editable() && !trellis && exists(pkg.Dir) || pkg.Dir == b.home {
			paths = append(paths, pkg.Dir)
			for _, name := range pkg.EmbedFiles {
				paths = append(paths, filepath.Join(pkg.Dir, name))
			}
		}
	}
}
