package loader

import (
	"bytes"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"flows/a.go:Workflow", "a:b/c.go", "./a:b/", "example.com/x", "./x:", ":W", "-x", "a\x00", "a:b:C", "./...", "é.go:名"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		if Check(target) != nil {
			require.Equal(t, target, Resolve("/nowhere", target))
			return
		}
		where, attr := Split(target)
		require.Equal(t, target, Join(where, attr))
		require.False(t, strings.HasPrefix(where, "-"), "the go command would take it for a flag")
		resolved := Resolve("/nowhere", target)
		_, kept := Split(resolved)
		require.Equal(t, attr, kept, resolved)
		require.Equal(t, resolved, Resolve("/elsewhere", resolved))
	})
}

func FuzzSource(f *testing.F) {
	for _, seed := range []string{
		"package flows\nvar Workflow, B = New()\nfunc Make() (*Workflow, error)\nfunc main() {}\n", "\ufeffpackage p\r\ntype T[X any] struct{ a X }",
		"//line x.go:9\npackage /**/ p; func (T) main(); func F[T any]()", "package", "var",
	} {
		f.Add([]byte(seed))
	}
	path := filepath.Join(f.TempDir(), "a.go")
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		s := readSource(path)
		s.looksLikeFlow()
		if s.broken != nil {
			return
		}
		rewritten := s.asMain()
		file, err := parser.ParseFile(token.NewFileSet(), path, rewritten, parser.SkipObjectResolution)
		require.NoError(t, err)
		require.Equal(t, "main", file.Name.Name)
		require.Equal(t, bytes.Count(text, []byte("\n")), bytes.Count(rewritten, []byte("\n")))
	})
}
