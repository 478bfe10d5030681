package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Package is a Go package, as `go list` describes it.
type Package struct {
	ImportPath, Dir                              string
	GoFiles, CgoFiles, TestGoFiles, XTestGoFiles []string `json:",omitempty"`
}

// Finding is one thing that a check objects to.
type Finding struct {
	Check   string `json:"check"`
	Where   string `json:"where"`
	Message string `json:"message"`
}

func listPackages(ctx context.Context, dir string) ([]Package, error) {
	cmd := exec.CommandContext(ctx, "go", "list", "-e", "-json=ImportPath,Dir,GoFiles,CgoFiles,TestGoFiles,XTestGoFiles", "./...")
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("listing the packages in %s: %w: %s", dir, err, bytes.TrimSpace(stderr.Bytes()))
	}
	var packages []Package
	for d := json.NewDecoder(bytes.NewReader(out)); d.More(); {
		var p Package
		if err := d.Decode(&p); err != nil {
			return nil, err
		}
		if p.Dir == "" { // what `go list -e` makes of a pattern that it cannot expand
			return nil, fmt.Errorf("%s is not in a Go module; choose the repository with -w", dir)
		}
		packages = append(packages, p)
	}
	return packages, nil
}

func (p Package) audit(ctx context.Context, root string, maxLines int) (Audit, error) {
	findings, err := p.vet(ctx, root)
	a := Audit{Packages: 1, Findings: findings}
	if err != nil {
		return a, err
	}
	for _, name := range slices.Concat(p.GoFiles, p.CgoFiles, p.TestGoFiles, p.XTestGoFiles) {
		path := filepath.Join(p.Dir, name)
		source, err := os.ReadFile(path)
		if err != nil {
			return a, err
		}
		where := strings.TrimPrefix(path, root+string(filepath.Separator))
		if formatted, err := format.Source(source); err == nil && !bytes.Equal(formatted, source) { // vet reports bad syntax
			a.Findings = append(a.Findings, Finding{"format", where, "is not formatted; run gofmt"})
		}
		lines := bytes.Count(source, []byte("\n"))
		if a.Lines += lines; lines > maxLines {
			a.Findings = append(a.Findings, Finding{"size", where, fmt.Sprintf("has %d lines, more than %d", lines, maxLines)})
		}
	}
	return a, nil
}

// vetting keeps a wide fan-out from starting more compilers than there are cores.
var vetting = make(chan struct{}, runtime.NumCPU())

func (p Package) vet(ctx context.Context, root string) ([]Finding, error) {
	select {
	case vetting <- struct{}{}:
		defer func() { <-vetting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	cmd := exec.CommandContext(ctx, "go", "vet", p.Dir)
	cmd.Dir = root
	out, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || !exit.Exited() {
		return nil, err
	}
	var findings []Finding
	for line := range strings.Lines(string(out)) {
		where, message, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "vet: "), ": ")
		if ok && strings.Contains(where, ".go:") {
			findings = append(findings, Finding{"vet", where, message})
		}
	}
	if len(findings) == 0 {
		return nil, fmt.Errorf("go vet: %w: %s", err, bytes.TrimSpace(out))
	}
	return findings, nil
}
