package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

const install = "install bubblewrap 0.8 or later (apt install bubblewrap, or dnf install bubblewrap)"

// Find returns the path of bubblewrap.
func Find() (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("a sandbox needs Linux; run the host in a virtual machine or a container, and there " + install)
	}
	path, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("a sandbox needs the program bwrap; " + install)
	}
	return path, nil
}

// Explain returns the error for a sandbox that did not start, given what its command wrote to standard error.
func Explain(stderr string, cause error) error {
	remedy := ""
	switch {
	case strings.Contains(stderr, "Unknown option"):
		remedy = "; " + install
	case strings.HasPrefix(stderr, "listen tcp"):
		remedy = "; only ports from 1024 of the host's loopback can be reached from a sandbox"
	case namespaceFailure.MatchString(stderr):
		remedy = "; bubblewrap needs user namespaces, which a container or AppArmor may forbid: docs/sandbox.md says how to allow them"
	}
	return fmt.Errorf("the sandbox did not start: %s%s", cmp.Or(stderr, cause.Error()), remedy)
}

var namespaceFailure = regexp.MustCompile(`(?i)namespace|not permitted|uid map|RTM_NEWADDR|Failed to make / slave`)

// Check makes a sandbox and runs a program in it. It returns the version of bubblewrap.
func Check(ctx context.Context) (string, error) {
	bwrap, err := Find()
	if err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp("", "trellis-sandbox-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	p := &Policy{Dir: filepath.Join(scratch, "work"), Env: map[string]string{"HOME": os.Getenv("HOME")}}
	if err := os.Mkdir(p.Dir, 0o700); err != nil {
		return "", err
	}
	b, err := New(ctx, filepath.Join(scratch, "box"), "/bin/sh", p)
	if err != nil {
		return "", err
	}
	defer b.remove() //nolint:errcheck // it goes with scratch
	defer b.Detach()
	cmd, err := b.Command(exec.CommandContext(ctx, "/bin/sh", "-c", ":"))
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return "", err
	}
	_, err = b.Attach(ctx, func(string) {}, func(error) {})
	if err = cmp.Or(cmd.Wait(), err); err != nil {
		return "", Explain(strings.TrimSpace(stderr.String()), err)
	}
	version, err := exec.CommandContext(ctx, bwrap, "--version").Output()
	return strings.TrimSpace(string(version)), err
}
