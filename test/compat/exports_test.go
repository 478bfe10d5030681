package compat

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
)

var (
	listAs   = flag.String("list", "", "the coming release, whose file in testdata/exports is to get all that no other has")
	checkout = flag.String("checkout", hosttest.Root(), "the checkout whose exports are read")
)

func TestExportsAreThoseListed(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it builds every package")
	}
	have := exportsOf(t, *checkout)
	paths, err := filepath.Glob(filepath.Join("testdata", "exports", "*.txt"))
	require.NoError(t, err)
	unlisted := slices.Clone(have)
	for _, path := range paths {
		if filepath.Base(path) == *listAs+".txt" {
			continue
		}
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		listed := strings.Split(strings.TrimSpace(string(text)), "\n")
		unlisted = without(unlisted, listed)
		if gone := without(listed, have); len(gone) > 0 {
			t.Errorf("%s promises what is now gone or changed:\n%s", path, strings.Join(gone, "\n"))
		}
	}
	if *listAs != "" {
		require.NoError(t, os.WriteFile(filepath.Join("testdata", "exports", *listAs+".txt"), []byte(strings.Join(unlisted, "\n")+"\n"), 0o644))
	} else if len(unlisted) > 0 {
		t.Errorf("a release would have to keep these for ever:\n%s\n"+
			"unexport them, or list them with: go test ./test/compat -run ExportsAre -args -list NEXT_VERSION", strings.Join(unlisted, "\n"))
	}
}

func TestTheListingNoticesWhatBreaksAProgram(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it builds packages")
	}
	const before = `
		type S struct{ A int }
		func (S) M() {}
		type I interface{ M() }
		type Alias = inner.T
		func F[T any](a T, more ...string) {}
		const C = 1`
	list := func(source string) []string {
		dir := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "internal", "inner"), 0o700))
		for name, text := range map[string]string{
			"go.mod":                  "module " + module + "\ngo 1.26",
			"internal/inner/inner.go": "package inner\ntype T struct{ X int }\ntype U struct{ Y int }",
			"root.go":                 "package trellis\nimport \"" + module + "/internal/inner\"\n" + source,
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		return exportsOf(t, dir)
	}
	released := list(before)
	harmless := strings.NewReplacer("A int", "A, B int", "a T", "b T")
	assert.Empty(t, without(released, list(harmless.Replace(before))))
	harmful := strings.NewReplacer("A int", "A int; b []int", "(S)", "(*S)", "{ M() }", "{ M(); N() }", "inner.T", "inner.U", "T any", "T comparable", "= 1", "= 2")
	assert.Subset(t, without(released, list(harmful.Replace(before))), []string{
		"trellis.S is comparable", "trellis.S.M method func()", "trellis.I requires M", "internal.T.X field int",
		"trellis.F func[T any](T, ...string)", "trellis.C const untyped int = 1",
	})
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// exportsOf lists the packages of a checkout that another module can import, as the compiler sees them.
func exportsOf(t *testing.T, dir string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-json=ImportPath,Name,Dir,Export,DepOnly", "./...")
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &stderr)

	compiled, public := map[string]string{}, []string{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p struct {
			ImportPath, Name, Dir, Export string
			DepOnly                       bool
		}
		require.NoError(t, decoder.Decode(&p))
		compiled[p.ImportPath] = p.Export
		if !p.DepOnly && p.Name != "main" && p.Export != "" && !isInternal(p.ImportPath) {
			public = append(public, p.ImportPath)
			_, err = os.ReadDir(p.Dir) // so that go test does not reuse a result after an edit there
			require.NoError(t, err)
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	l := &listing{}
	for _, path := range public {
		p, err := packages.Import(path)
		require.NoError(t, err)
		l.addPackage(p)
	}
	slices.Sort(l.lines)
	return slices.Compact(l.lines)
}
