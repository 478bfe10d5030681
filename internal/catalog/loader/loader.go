// Package loader turns a target, such as flows/chat.go:Workflow, into a running
// flow program. It compiles the author's code with a generated main, through
// the go command's overlays, and writes nothing beside that code.
package loader

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/catalog/subprocess"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Options configures a Loader. Only Source is required.
type Options struct {
	// Source holds Trellis's go.mod and go.sum, and the packages that flow programs link.
	Source fs.FS
	// Dir is where programs are kept. It serves one loader at a time, which clears
	// away what the last one left. The default is a new temporary directory.
	Dir string
	// Records is where live processes are noted for proc.Sweep. The default is under Dir.
	Records string
	// StartTimeout bounds the start of a program once it is built. The default is a minute.
	StartTimeout time.Duration
	Services     wire.Services
	// Secrets are kept from the environment of programs and builds.
	Secrets *secret.Set
	Log     zerolog.Logger
}

// Loader builds and starts targets, any number at once. Relative paths and
// import paths are read from the working directory.
type Loader struct {
	options Options
	dir     func() (string, error)
	carried func() (*carried, error)
}

// New returns a Loader, which must be closed after its programs.
func New(o Options) *Loader {
	l := &Loader{options: o}
	l.dir = sync.OnceValues(func() (string, error) {
		if o.Dir == "" {
			return os.MkdirTemp("", "trellis-")
		}
		return o.Dir, errors.Join(os.MkdirAll(o.Dir, 0o700), removePrograms(o.Dir))
	})
	l.carried = sync.OnceValues(func() (*carried, error) { return readCarried(o.Source) })
	return l
}

// Close removes all that the loader has built.
func (l *Loader) Close() error {
	dir, err := l.dir()
	if err != nil {
		return err
	}
	if l.options.Dir == "" {
		return os.RemoveAll(dir)
	}
	return removePrograms(dir)
}

// removePrograms leaves all else in dir alone, since a user may have named a directory that has other uses.
func removePrograms(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), scratchPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, e.Name())))
		}
	}
	return err
}

// Program is a loaded target.
type Program struct {
	*subprocess.Program
	// Target is the target as it was given, with its attribute filled in.
	Target string
	// Digest changes whenever the program's code does.
	Digest string
	// Began is when the load did. Files holds the Go files that it read in the target's directory.
	Began time.Time
	Files []string
	// Inputs lists the author's files and directories whose change calls for a reload.
	Inputs func(context.Context) []string

	scratch string
	// build is nil for a program that was built before.
	build *build
}

// Close stops the program and deletes its executable.
func (p *Program) Close() {
	p.Program.Close()
	_ = os.RemoveAll(p.scratch) // what is left goes with the loader's directory
}

// Load builds a target and starts it. Unless ctx has ended, the error is an *Error.
func (l *Loader) Load(ctx context.Context, target string) (*Program, error) {
	p, err := l.load(ctx, target)
	if err != nil {
		return nil, loadError(ctx, target, err)
	}
	return p, nil
}

// Each program has a scratch directory, which holds its executable and what that was built from.
const (
	scratchPrefix = "trellis-program-"
	programFile   = "trellis-flow"
)

func (l *Loader) load(ctx context.Context, target string) (_ *Program, err error) {
	if err := Check(target); err != nil {
		return nil, err
	}
	where, attr := Split(target)
	kind, path, err := classify(where)
	if err != nil {
		return nil, err
	}
	dir, err := l.dir()
	if err != nil {
		return nil, err
	}
	p := &Program{Began: time.Now()}
	if p.scratch, err = os.MkdirTemp(dir, scratchPrefix); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(p.scratch)
		}
	}()

	binary := filepath.Join(p.scratch, programFile)
	if kind == executable {
		// A copy, so that a restart runs the code that was loaded, whatever has happened to the file.
		err = copyProgram(path, binary)
		p.Inputs = func(context.Context) []string { return []string{path} }
	} else {
		p.build = &build{loader: l, scratch: p.scratch, attr: attr}
		err = p.build.run(ctx, kind, path, binary)
		p.Inputs, p.Files = p.build.inputs, p.build.sources
	}
	if err != nil {
		return nil, err
	}
	if p.Digest, err = Digest(binary); err != nil {
		return nil, err
	}
	p.Program, err = subprocess.Start(ctx, subprocess.Options{
		Path: binary, Attr: attr, Env: l.options.Secrets.Withhold(environment()), Records: cmp.Or(l.options.Records, filepath.Join(dir, "procs")),
		StartTimeout: cmp.Or(l.options.StartTimeout, time.Minute), Services: l.options.Services, Secrets: l.options.Secrets, Log: l.options.Log,
	})
	if err != nil {
		return nil, err
	}
	p.Target = Join(where, p.Attr())
	return p, nil
}

// loadError makes an *Error of err. What has no stage of its own failed to import.
func loadError(ctx context.Context, target string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	e, staged := errors.AsType[*Error](err)
	if refusal, ok := errors.AsType[*link.Refusal](err); ok {
		e = &Error{Stage: refusal.Stage, Detail: refusal.Detail, choices: refusal.Choices, empty: refusal.Empty}
	} else if !staged {
		e = &Error{Stage: link.StageImport, Detail: err.Error()}
	}
	e.Target = target
	if len(target) > maxTarget {
		e.Target = clip.Head(target, 60)
	}
	return e
}

// environment is this process's without the host's credentials.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return settings.Secret(name) || name == "TEMPORAL_API_KEY" || name == "TEMPORAL_TLS_CLIENT_KEY_DATA" ||
			strings.HasPrefix(name, "TEMPORAL_GRPC_META_")
	})
}

// Digest returns the SHA-256 of a file.
func Digest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}
