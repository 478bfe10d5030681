package docs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	markdown "github.com/yuin/goldmark/ast"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

// Every block marked go is compiled:
//
//   - One that begins with a package clause is a file. A page's files that name the same package are compiled together.
//   - Any other is a fragment of the page's first package, and is given its imports. It holds declarations, or
//     statements, which run in a func(ctx context.Context, t *testing.T) error.
//   - A comment <!-- go: DECLARATIONS --> is a fragment that readers do not see.
func TestGoCompiles(t *testing.T) {
	t.Parallel()
	if out := compile(t, readPages(t)); out != "" {
		t.Error(out)
	}
}

func TestMistakesAreFoundOnTheirLines(t *testing.T) {
	t.Parallel()
	source := "<!-- go: var name string -->\n```go\nunused := len(name)\nstrings.Nope(ctx)\n```\n```go\nvar n int = name\n```\n"
	out := compile(t, []page{parsePage(filepath.Join(checkout(t), "docs", "x.md"), []byte(source))})
	assert.Regexp(t, `x\.md:4.*undefined: strings.Nope`, out)
	assert.Regexp(t, `x\.md:7.*cannot use name`, out)
	assert.NotContains(t, out, "unused")
}

// compile returns the compiler's complaints. The packages exist only in an overlay of this module.
func compile(t *testing.T, pages []page) string {
	t.Helper()
	scratch, overlay, packages := t.TempDir(), map[string]string{}, []string{}
	for i, p := range pages {
		snippets := p.snippets()
		first := "manual"
		if i := slices.IndexFunc(snippets, func(s snippet) bool { return s.pkg() != "" }); i >= 0 {
			first = snippets[i].pkg()
		}
		for j, s := range snippets {
			pkg, name := fmt.Sprintf("./page%d/%s", i, cmp.Or(s.pkg(), first)), fmt.Sprintf("snippet%d_%d.go", i, j)
			require.NoError(t, os.WriteFile(filepath.Join(scratch, name), []byte(s.file(first)), 0o600))
			overlay[filepath.Join(checkout(t), "docs", pkg, name)] = filepath.Join(scratch, name)
			packages = append(packages, pkg)
		}
	}
	require.NotEmpty(t, packages)
	data, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(scratch, "overlay.json"), data, 0o600))
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"build", "-overlay", filepath.Join(scratch, "overlay.json")}, packages...)...).CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%v\n%s", err, out)
	}
	return ""
}

// snippet is Go from a page, after a line directive that says where it stands there.
type snippet string

var hidden = regexp.MustCompile(`(?s)<!-- go:(.*?)-->`)

func (p page) snippets() (snippets []snippet) {
	add := func(offset int, code []byte) {
		snippets = append(snippets, snippet(fmt.Sprintf("\n//line %s:%d\n%s\n", p.path, p.line(offset), code)))
	}
	for _, n := range p.nodes {
		if block, ok := n.(*markdown.FencedCodeBlock); ok && string(block.Language(p.source)) == "go" && block.Lines().Len() > 0 {
			add(block.Lines().At(0).Start, block.Lines().Value(p.source))
		}
	}
	for _, at := range hidden.FindAllSubmatchIndex(p.source, -1) {
		add(at[2], p.source[at[2]:at[3]])
	}
	return snippets
}

// pkg is empty for a fragment.
func (s snippet) pkg() string {
	file, err := parser.ParseFile(token.NewFileSet(), "", string(s), parser.PackageClauseOnly)
	if err != nil {
		return ""
	}
	return file.Name.Name
}

// file makes a fragment into a file of package pkg.
func (s snippet) file(pkg string) string {
	if s.pkg() != "" {
		return string(s)
	}
	code := string(s)
	parse := func() (*ast.File, error) { return parser.ParseFile(token.NewFileSet(), "", "package p\n"+code, 0) }
	file, err := parse()
	if err != nil {
		code = "func _(ctx context.Context, t *testing.T) error {" + code + "}"
		if file, err = parse(); err == nil {
			code = strings.TrimSuffix(code, "}") + use(file.Decls[0].(*ast.FuncDecl).Body) + "return nil\n}"
		}
	}
	return "package " + pkg + "\n" + imports(file) + code
}

// use mentions each variable that a block declares.
func use(block *ast.BlockStmt) (code string) {
	for _, statement := range block.List {
		ast.Inspect(statement, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.Ident:
				if n.Obj != nil && n.Obj.Kind == ast.Var && n.Name != "_" {
					code += "_ = " + n.Name + "\n"
				}
			case *ast.AssignStmt, *ast.DeclStmt, *ast.GenDecl, *ast.ValueSpec:
				return true
			}
			return false
		})
	}
	return code
}

// importable holds the packages that a fragment may use without importing them.
var importable = []string{
	"bytes", "cmp", "context", "embed", "encoding/json", "errors", "fmt", "io", "io/fs", "log", "maps", "net/http", "os", "os/exec",
	"path/filepath", "slices", "strconv", "strings", "sync", "testing", "time",
	loader.ModulePath, loader.ModulePath + "/graph", loader.ModulePath + "/graph/agent", loader.ModulePath + "/graph/graphtest",
	loader.ModulePath + "/graph/plugin", loader.ModulePath + "/graph/steps",
}

func imports(file *ast.File) (code string) {
	for _, pkg := range importable {
		quoted := fmt.Sprintf("%q", pkg)
		used := slices.ContainsFunc(file.Unresolved, func(id *ast.Ident) bool { return id.Name == path.Base(pkg) })
		if used && !slices.ContainsFunc(file.Imports, func(i *ast.ImportSpec) bool { return i.Path.Value == quoted }) {
			code += "import " + quoted + "\n"
		}
	}
	return code
}
