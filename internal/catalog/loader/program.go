package loader

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// thisPlatform is spelt as go tool dist list does.
const thisPlatform = runtime.GOOS + "/" + runtime.GOARCH

// Output says where Build puts a program, and where that is to run.
type Output struct {
	// Path defaults to bin/NAME, after the workflow.
	Path string `json:"path"`
	// Platform is OS/ARCH. The default is this machine's.
	Platform string `json:"platform"`
}

// Build writes a target's program, having checked here that it loads, and returns out
// with its defaults filled in. The program needs no Go toolchain and, unless CGO_ENABLED
// says otherwise, no C library. It replaces no file but another flow program.
func (l *Loader) Build(ctx context.Context, target string, out Output) (Output, error) {
	p, err := l.Load(ctx, target)
	if err != nil {
		return out, err
	}
	defer p.Close()
	if p.build == nil {
		return out, loadError(ctx, target, errors.New("it is already a built flow program; name its Go source instead"))
	}
	out = Output{cmp.Or(out.Path, filepath.Join("bin", p.Describe().Graph.Name)), cmp.Or(out.Platform, thisPlatform)}
	if _, err := platformOf(out.Path); err != nil && exists(out.Path) {
		return out, fmt.Errorf("%s exists and is not a flow program; remove it or choose another name", out.Path)
	}
	system, arch, _ := strings.Cut(out.Platform, "/")
	// It is planned afresh, since another platform may build other files.
	again := &build{
		loader: l, scratch: filepath.Join(p.scratch, "again"), attr: p.build.attr,
		env: []string{"GOOS=" + system, "GOARCH=" + arch, "CGO_ENABLED=" + cmp.Or(os.Getenv("CGO_ENABLED"), "0")},
	}
	portable := filepath.Join(p.scratch, "portable")
	if err := again.run(ctx, p.build.kind, p.build.where, portable); err != nil {
		return out, loadError(ctx, target, fmt.Errorf("it does not build for %s (code that uses cgo needs CGO_ENABLED=1):\n%w", out.Platform, err))
	}
	data, err := os.ReadFile(portable)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(out.Path), 0o755)
	}
	if err == nil {
		err = renameio.WriteFile(out.Path, data, 0o755)
	}
	if err != nil {
		return out, fmt.Errorf("writing the flow program: %w", err)
	}
	return out, nil
}

// platformOf tells a flow program from other files without running it.
func platformOf(path string) (string, error) {
	info, err := buildinfo.ReadFile(path)
	if errors.Is(err, fs.ErrPermission) {
		return "", err
	}
	built := map[string]string{}
	if err == nil {
		for _, s := range info.Settings {
			built[s.Key] = s.Value
		}
	}
	if !strings.Contains(built["-ldflags"], flowMark) {
		return "", fmt.Errorf("%s is neither a .go file nor a program made by trellis build", path)
	}
	return built["GOOS"] + "/" + built["GOARCH"], nil
}

func copyProgram(from, to string) error {
	platform, err := platformOf(from)
	if err != nil {
		return err
	}
	if platform != thisPlatform {
		return fmt.Errorf("%s was built for %s; build it again with trellis build --platform %s", from, platform, thisPlatform)
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	// No fork may happen while the file is open for writing: the child would hold
	// it until its exec, and until then Linux refuses to run it ("text file busy").
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(to, data, 0o700)
}
