// Package docs checks the manual: that its Go compiles, and that its links lead somewhere.
package docs

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// page is a Markdown file. Its path is absolute.
type page struct {
	path   string
	source []byte
	nodes  []ast.Node
}

func parsePage(path string, source []byte) page {
	p := page{path: path, source: source}
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(root, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			p.nodes = append(p.nodes, n)
		}
		return ast.WalkContinue, nil
	})
	return p
}

func (p page) line(offset int) int { return bytes.Count(p.source[:offset], []byte("\n")) + 1 }

func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	return root
}

// readPages returns all the Markdown of the repository.
func readPages(t *testing.T) (pages []page) {
	t.Helper()
	root := checkout(t)
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name()[0] == '.' || slices.Contains([]string{"bin", "dist", "node_modules", "testdata"}, d.Name())):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".md"):
			return nil
		}
		path := filepath.Join(root, name)
		source, err := os.ReadFile(path)
		pages = append(pages, parsePage(path, source))
		return err
	}))
	require.NotEmpty(t, pages)
	return pages
}
