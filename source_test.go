package trellis_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

// Flow programs are built from the carried source alone, and must stay quick to link.
func TestTheCarriedSourceIsWholeAndLight(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "-json=ImportPath,Standard,GoFiles,IgnoredGoFiles,EmbedFiles,Module", "./graph/...").Output()
	must(t, err)
	// A module added here must be imported directly by carried code, or the carried go.mod will not require it.
	allowed := []string{"github.com/google/jsonschema-go"}
	checked := 0
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
		var pkg struct {
			ImportPath                          string
			Standard                            bool
			GoFiles, IgnoredGoFiles, EmbedFiles []string
			Module                              struct{ Path string }
		}
		must(t, packages.Decode(&pkg))
		dir, ours := strings.CutPrefix(pkg.ImportPath, loader.ModulePath+"/")
		if !ours {
			if !pkg.Standard && !slices.Contains(allowed, pkg.Module.Path) {
				t.Errorf("flow programs would link %s", pkg.ImportPath)
			}
			continue
		}
		for _, name := range slices.Concat(pkg.GoFiles, pkg.IgnoredGoFiles, pkg.EmbedFiles) {
			checked++
			if _, err := fs.Stat(trellis.Source(), path.Join(dir, name)); err != nil {
				t.Errorf("%s is not carried; add its directory to the go:embed line in source.go", path.Join(dir, name))
			}
		}
	}
	if checked == 0 {
		t.Error("go list named no file")
	}
}
