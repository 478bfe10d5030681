package scaffold

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type files = map[string]string

// release is the source of some version of Trellis.
func release(content files) fs.FS {
	source := fstest.MapFS{"go.mod": {Data: []byte("module trellis\ngo 1.26.0\n")}, "go.sum": {}}
	for name, text := range content {
		source[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return source
}

var (
	first  = release(files{"graph/a.go": "package graph\n// one\n", "graph/old.go": "package graph\n"})
	second = release(files{"graph/a.go": "package graph\n// two\n", "graph/new.go": "package graph\n"})
)

func write(t *testing.T, dir string, content files) string {
	t.Helper()
	for name, text := range content {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func read(t *testing.T, dir string) files {
	t.Helper()
	content := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var text []byte
			text, err = os.ReadFile(filepath.Join(dir, name))
			content[name] = string(text)
		}
		return err
	}))
	return content
}

func initialised(t *testing.T, source fs.FS) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "app")
	_, err := Init(dir, source)
	require.NoError(t, err)
	return dir
}

func TestInitChangesNoFile(t *testing.T) {
	t.Parallel()
	mine := files{
		"go.mod": "module mine\r\n", "go.sum": "1", "trellis.toml": "2", ".gitignore": "3", "AGENTS.md": "4",
		"flows/mine.go": "5", CopyDir + "/mine": "6",
	}
	dir := write(t, t.TempDir(), mine)
	report, err := Init(dir, first)
	require.NoError(t, err)
	assert.Equal(t, mine, read(t, dir))
	assert.Empty(t, report.Created)
	assert.Len(t, report.Commands, 2)
}

func TestAModuleWithACheckoutGetsNoCopy(t *testing.T) {
	t.Parallel()
	for _, mod := range []string{"module github.com/trellis-flow/trellis", "module mine\nreplace github.com/trellis-flow/trellis => ../trellis"} {
		dir := write(t, t.TempDir(), files{"go.mod": mod})
		report, err := Init(dir, first)
		require.NoError(t, err)
		assert.NoDirExists(t, filepath.Join(dir, CopyDir))
		assert.Empty(t, report.Commands)
		assert.Contains(t, report.Created, Example)
	}
}

func TestUpgradeGivesWhatInitWould(t *testing.T) {
	t.Parallel()
	dir := initialised(t, first)
	for name, text := range read(t, filepath.Join(dir, CopyDir)) { // as git may check it out
		write(t, filepath.Join(dir, CopyDir), files{name: strings.ReplaceAll(text, "\n", "\r\n")})
	}
	added := files{CopyDir + "/graph/notes.txt": "mine"}
	write(t, dir, added)
	assert.False(t, Stale(dir, first))
	assert.True(t, Stale(dir, second))

	for _, want := range []bool{true, false} {
		changed, err := Upgrade(dir, second)
		require.NoError(t, err)
		assert.Equal(t, want, changed)
	}
	assert.Equal(t, read(t, write(t, initialised(t, second), added)), read(t, dir))
}

func TestUpgradeLosesNoEdit(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"graph/a.go": "edits to graph/a.go", "graph/old.go": "edits to graph/old.go", "graph/new.go": "edits to graph/new.go",
		manifestFile: "cannot tell which files",
	} {
		dir := write(t, initialised(t, first), files{CopyDir + "/" + name: "mine"})
		before := read(t, dir)
		_, err := Upgrade(dir, second)
		require.ErrorContains(t, err, want)
		assert.Equal(t, before, read(t, dir))
	}
}
