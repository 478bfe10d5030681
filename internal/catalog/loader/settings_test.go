package loader_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/link"
)

// vendoring makes a module whose requirements, one inside the other, are left only in the vendor directory that a go command writes.
func vendoring(t *testing.T, extra files, command ...string) string {
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOFLAGS", "")
	dir := project(t, files{
		"go.mod": goMod + "require (\nexample.test/lib v1.0.0\nexample.test/lib/inner v1.0.0\nexample.test/unused v1.0.0\n)\n" +
			"replace example.test/lib v1.0.0 => ./gone/lib\nreplace example.test/lib/inner => ./gone/inner\nreplace example.test/unused => ./gone/unused\n",
		"uses.go":            "package flows\nimport _ \"example.test/lib\"\n",
		"gone/lib/go.mod":    "module example.test/lib\ngo 1.22\n",
		"gone/lib/w.go":      "package lib\nimport \"example.test/lib/inner\"\nfunc Word() string { for range 1 {}; return inner.Word }\n",
		"gone/inner/go.mod":  "module example.test/lib/inner\n",
		"gone/inner/w.go":    "package inner\nconst Word = \"vendored\"\n",
		"gone/unused/go.mod": "module example.test/unused\n",
	})
	write(t, dir, extra)
	for _, args := range [][]string{{"mod", "edit", "-go=1.22"}, command} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
	}
	must(t, os.RemoveAll(dir+"/gone"))
	write(t, dir, files{"a.go": flow("flows", "w", "lib.Word()", `"example.test/lib"`)})
	return dir
}

func TestAModuleBuildsFromItsVendorDirectory(t *testing.T) {
	l, dir := newLoader(t, loader.Options{}), vendoring(t, nil, "mod", "vendor")
	before := read(t, dir)
	assert.Equal(t, `"vendored"`, result(t, load(t, l, dir)))
	assert.Equal(t, before, read(t, dir))

	t.Setenv("GOFLAGS", "-mod=mod")
	refused(t, l, dir+"/a.go", link.StageImport, "gone/")
	t.Setenv("GOFLAGS", "-mod=vendor")
	write(t, dir, files{"go.mod": before["go.mod"] + "require example.test/new v1.0.0\n"})
	refused(t, l, dir+"/a.go", link.StageImport, "example.test/new", "run go mod vendor")
}

func TestAWorkspaceBuildsFromItsVendorDirectory(t *testing.T) {
	l, dir := newLoader(t, loader.Options{}), vendoring(t, files{"go.work": "go 1.22\nuse .\n"}, "work", "vendor")
	assert.Equal(t, `"vendored"`, result(t, load(t, l, dir+"/a.go")))
}

func TestTagsInGOFLAGSChooseTheFiles(t *testing.T) {
	dir := project(t, files{
		"a.go":    flow("flows", "w", "stage"),
		"dev.go":  "//go:build !prod\n\npackage flows\nconst stage = \"dev\"\n",
		"prod.go": "//go:build prod && go1.21\n\npackage flows\nconst stage = \"prod\"\n",
		"x/b.go":  "//go:build !prod\n\n" + flow("x", "b", `""`),
	})
	t.Setenv("GOFLAGS", "-tags=other,prod")
	assert.Equal(t, `"prod"`, result(t, load(t, newLoader(t, loader.Options{}), dir+"/a.go")))
	found, err := loader.Candidates(t.Context(), dir, func(string) bool { return false })
	require.NoError(t, err)
	assert.Equal(t, []string{dir + "/a.go"}, found)
}

func TestAProgramForAnotherPlatformHasThatPlatformsFiles(t *testing.T) {
	// Cgo stands in for the platform, whose standard library would take minutes to compile.
	dir := project(t, files{
		"a.go":       flow("flows", "w", "kind"),
		"with.go":    "//go:build cgo\n\npackage flows\nconst kind = \"cgo\"\n",
		"without.go": "//go:build !cgo\n\npackage flows\nconst kind = \"portable\"\n",
	})
	t.Setenv("CGO_ENABLED", "")
	l := newLoader(t, loader.Options{})
	out, err := l.Build(t.Context(), dir+"/a.go", loader.Output{Path: filepath.Join(t.TempDir(), "w"), Platform: runtime.GOOS + "/" + runtime.GOARCH})
	require.NoError(t, err)
	assert.Equal(t, `"portable"`, result(t, load(t, l, out.Path)))
}
