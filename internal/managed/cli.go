package managed

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/settings"
)

// The CLI that is built when there is none. Later releases carry a replace
// directive, which go install refuses.
const (
	cliPackage = "github.com/temporalio/cli/cmd/temporal"
	cliVersion = "v1.5.1"
)

const installHints = `  brew install temporal
  micromamba install -c conda-forge temporalio-cli
  TRELLIS_TEMPORAL_CLI=/path/to/temporal   to name one that you have
  --temporal HOST:PORT                     to use a server that is running`

// FindCLI returns the absolute path of the Temporal CLI: the one that setting names,
// else the one on PATH, else the one in the user's cache, which it builds if
// need be. A build takes minutes and reports to progress.
func FindCLI(ctx context.Context, setting string, progress io.Writer) (string, error) {
	path, err := LocateCLI(setting)
	if path == "" && setting != "" {
		return "", err
	} else if err == nil && !exists(path) {
		err = buildCLI(ctx, path, progress)
	}
	if err == nil {
		return path, nil
	}
	return "", fmt.Errorf("the Temporal CLI is not on PATH and could not be built: %w\nOther ways:\n%s", err, installHints)
}

// LocateCLI is FindCLI without the build: what it returns may not exist yet.
func LocateCLI(setting string) (string, error) {
	if setting != "" {
		path, err := exec.LookPath(setting)
		if err != nil {
			return "", fmt.Errorf("temporal_cli (TRELLIS_TEMPORAL_CLI) does not name an executable; correct or unset it: %w", err)
		}
		return filepath.Abs(path)
	}
	if path, err := exec.LookPath("temporal"); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "trellis", "temporal-"+cliVersion, "temporal"), err
}

// buildCLI leaves a whole program at path or nothing, however many processes call it at once.
func buildCLI(ctx context.Context, path string, progress io.Writer) error {
	if exists(path) {
		return nil
	}
	staging := filepath.Join(filepath.Dir(path), "staging")
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	fmt.Fprintf(progress, "No Temporal CLI found. Building %s once, which takes a few minutes. Quicker ways:\n%s\n", cliVersion, installHints)
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, time.Second); err != nil {
		return err
	}
	defer lock.Close()
	if exists(path) {
		return nil
	}
	defer os.RemoveAll(staging)

	cmd := exec.CommandContext(ctx, "go", "install", "-v", "-ldflags=-s -w", cliPackage+"@"+cliVersion)
	cmd.Env = append(environment(), "GOBIN="+staging, "CGO_ENABLED=0", "GOFLAGS=", "GOOS=", "GOARCH=")
	report := &buildReport{to: progress, start: time.Now(), last: time.Now()}
	cmd.Stderr = report
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("go install %s@%s: %w\n%s", cliPackage, cliVersion, err, report.tail)
	}
	return os.Rename(filepath.Join(staging, "temporal"), path)
}

// buildReport reduces the output of go install -v to a line now and then, and keeps its end.
type buildReport struct {
	to          io.Writer
	start, last time.Time
	steps       int
	tail        []byte
}

func (r *buildReport) Write(p []byte) (int, error) {
	r.steps += bytes.Count(p, []byte("\n"))
	r.tail = append(r.tail, p...)
	r.tail = r.tail[max(0, len(r.tail)-tailBytes):]
	if time.Since(r.last) >= 10*time.Second {
		r.last = time.Now()
		fmt.Fprintf(r.to, "Building the Temporal CLI: %d packages fetched or compiled in %s\n", r.steps, time.Since(r.start).Round(time.Second))
	}
	return len(p), nil
}

var serverVersionPattern = regexp.MustCompile(`\(Server ([0-9][\w.+-]*)`)

// serverVersion returns the version of the server inside a CLI. The CLI's own
// version is no guide: some distributions build it as 0.0.0-DEV.
func serverVersion(ctx context.Context, cli string) (string, error) {
	cmd := exec.CommandContext(ctx, cli, "--version")
	cmd.Env = environment()
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", cli, err)
	}
	m := serverVersionPattern.FindSubmatch(out)
	if m == nil {
		return "", fmt.Errorf("%s is not the Temporal CLI: its --version says %.100q; name the right program in TRELLIS_TEMPORAL_CLI", cli, out)
	}
	return string(m[1]), nil
}

// environment is this process's, less the host's credentials, and the settings for traces, which Temporal would take for its own.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return settings.Secret(name) || strings.HasPrefix(name, "OTEL_")
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
