package loader_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/link"
)

// The old Go is a copy of the real go command with another version written into it, so the switching is Go's own.
func TestAGoThatIsTooOldSwitchesOrIsNamed(t *testing.T) {
	l, bin := newLoader(t, loader.Options{}), t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT", "GOVERSION").Output()
	must(t, err)
	root, current, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	command := filepath.Join(root, "bin", "go")
	image, err := os.ReadFile(command)
	must(t, err)
	old := "go1.25" + current[len("go1.25"):]
	must(t, os.WriteFile(filepath.Join(bin, "go"), bytes.ReplaceAll(image, []byte(current), []byte(old)), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("GOROOT", root)
	t.Setenv("GOPROXY", "off")
	target := project(t, files{"go.mod": "module example.test/mine\ngo 1.24\n", "a.go": flow("flows", "w", `"ok"`)}) + "/a.go"
	need := strings.Fields(copyTrellis(t, t.TempDir())["go.mod"])[3]

	t.Setenv("GOTOOLCHAIN", "local")
	refused(t, l, target, link.StageImport, "needs Go "+need, old, "GOTOOLCHAIN=auto")
	t.Setenv("GOTOOLCHAIN", "path")
	refused(t, l, target, link.StageImport, "needs Go "+need, "could not switch")

	script := fmt.Sprintf("#!/bin/sh\nunset GOTOOLCHAIN_INTERNAL_SWITCH_VERSION\nGOTOOLCHAIN=local exec '%s' \"$@\"\n", command)
	must(t, os.WriteFile(filepath.Join(bin, "go"+need), []byte(script), 0o755))
	t.Setenv("GOTOOLCHAIN", "auto")
	assert.Equal(t, `"ok"`, result(t, load(t, l, target)))
}
