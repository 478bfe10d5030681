package loader

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/mod/module"

	"github.com/trellis-flow/trellis/internal/link"
)

// maxTarget is the longest path that a supported system takes.
const maxTarget = 4096

// Error says why a target could not be loaded.
type Error struct {
	Target string
	Stage  link.Stage
	// Detail is the whole cause, such as all that the compiler said.
	Detail string
	// Cause is the error that Detail spells, if it arose in this process.
	Cause error

	// choices lists the workflows of a target that names none of several.
	choices []string
	// empty says that the target builds, but exports no workflow.
	empty bool
}

func (e *Error) Error() string {
	separator := " "
	if strings.Contains(e.Detail, "\n") {
		separator = "\n"
	}
	return fmt.Sprintf("cannot load %s (%s):%s%s", e.Target, e.Stage, separator, e.Detail)
}

func (e *Error) Unwrap() error { return e.Cause }

// Split splits a target into where its code is and its attribute, which may be empty.
func Split(target string) (where, attr string) {
	i := strings.LastIndexByte(target, ':')
	if i < 0 || strings.Contains(target[i:], "/") {
		return target, ""
	}
	return target[:i], target[i+1:]
}

// Join reverses Split.
func Join(where, attr string) string {
	if attr == "" {
		return where
	}
	return where + ":" + attr
}

// IsTarget tells a target from the name of a workflow, which is an identifier.
// A directory or program here whose name could be either is spelt ./name.
func IsTarget(s string) bool { return strings.ContainsAny(s, "/.:") }

// Absolute spells a target so that it means the same from any directory. An import path stays as it is.
func Absolute(target string) string { return Resolve(".", target) }

// Resolve is Absolute for a target whose path is relative to dir.
func Resolve(dir, target string) string {
	where, attr := Split(target)
	if Check(target) != nil || filepath.IsAbs(where) {
		return target
	}
	path, err := filepath.Abs(filepath.Join(dir, where))
	if err != nil {
		return target
	}
	if _, err := os.Stat(path); err != nil && !looksLikePath(where) {
		return target
	}
	if attr == "" && strings.Contains(filepath.Base(path), ":") {
		path += "/" // or the end of a directory's name would read as an attribute
	}
	return Join(path, attr)
}

func looksLikePath(where string) bool {
	return filepath.IsAbs(where) || strings.HasPrefix(where, ".") || strings.HasSuffix(where, ".go") || module.CheckImportPath(where) != nil
}

// Check returns an *Error if target is malformed.
func Check(target string) error {
	const form = "a target is a Go file, a package or a built program, then a colon and the workflow's exported name, as in flows/chat.go:Workflow"
	malformed := func(format string, args ...any) error {
		return loadError(context.Background(), target, &Error{Stage: link.StageTarget, Detail: fmt.Sprintf(format, args...)})
	}
	where, attr := Split(target)
	switch {
	case len(target) > maxTarget:
		return malformed("it is longer than %d bytes; %s", maxTarget, form)
	case strings.ContainsFunc(target, unicode.IsControl):
		return malformed("it contains a control character; %s", form)
	case strings.TrimSpace(where) == "":
		return malformed("it does not say where the code is; %s", form)
	case strings.HasPrefix(where, "-"):
		return malformed("it begins with a dash; write ./%s if that is a path", where)
	case strings.Contains(where, "..."):
		return malformed("it is a package pattern (...); %s", form)
	case strings.HasSuffix(where, "_test.go"):
		return malformed("it is a test file, which Go does not build into a program; move the workflow to another file")
	case where != target && !token.IsIdentifier(attr):
		return malformed("%q after the colon is not a Go identifier; %s", attr, form)
	}
	return nil
}

type kind int

const (
	goFile kind = iota
	directory
	importPath
	executable
)

// classify says what where is. Unless that is an import path, the result is absolute.
func classify(where string) (kind, string, error) {
	path, err := filepath.Abs(where)
	if err != nil {
		return 0, "", err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && looksLikePath(where):
		return 0, "", fmt.Errorf("%s does not exist; check the path", path)
	case errors.Is(err, fs.ErrNotExist):
		return importPath, where, nil
	case err != nil:
		return 0, "", err
	case info.IsDir():
		return directory, path, nil
	case !info.Mode().IsRegular():
		return 0, "", fmt.Errorf("%s is not a regular file; name a Go file, a package or a built program", path)
	case strings.HasSuffix(path, ".go"):
		return goFile, path, nil
	}
	return executable, path, nil
}
