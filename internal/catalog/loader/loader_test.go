package loader_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/wire"
)

type files = map[string]string

// flow is a file whose workflow has one node, which returns the expression result.
func flow(pkg, name, result string, imports ...string) string {
	return header(pkg, imports...) + fmt.Sprintf(`
var Workflow = graph.New(%q, graph.Node(start, graph.Start()))

func start(ctx context.Context) (string, error) { return %s, nil }
`, name, result)
}

func header(pkg string, imports ...string) string {
	return fmt.Sprintf("package %s\n\nimport (\"context\"; %q; %s)\n", pkg, loader.ModulePath+"/graph", strings.Join(imports, "; "))
}

const goMod = "module example.test/mine\n\ngo 1.21\n"

// project writes files to a directory whose name a shell would mangle.
func project(tb testing.TB, content files) string {
	tb.Helper()
	dir := filepath.Join(tb.TempDir(), "my $(project) é")
	write(tb, dir, content)
	return dir
}

func write(tb testing.TB, dir string, content files) {
	tb.Helper()
	for name, text := range content {
		path := filepath.Join(dir, name)
		must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
		must(tb, os.WriteFile(path, []byte(text), 0o644))
	}
}

func read(tb testing.TB, dir string) files {
	tb.Helper()
	content := files{}
	must(tb, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			content[name] = string(data)
		}
		return err
	}))
	return content
}

func copyTrellis(tb testing.TB, dir string) files {
	tb.Helper()
	carried, err := loader.Carried(trellis.Source())
	must(tb, err)
	for name, data := range carried {
		write(tb, dir, files{name: string(data)})
	}
	return read(tb, dir)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newLoader(tb testing.TB, o loader.Options) *loader.Loader {
	if testing.Short() {
		tb.Skip("it builds Go programs")
	}
	o.Source = trellis.Source()
	l := loader.New(o)
	tb.Cleanup(func() { must(tb, l.Close()) })
	return l
}

func load(tb testing.TB, l *loader.Loader, target string) *loader.Program {
	tb.Helper()
	p, err := l.Load(tb.Context(), target)
	must(tb, err)
	tb.Cleanup(p.Close)
	return p
}

// result runs the start node and returns the JSON of its value.
func result(tb testing.TB, p *loader.Program) string {
	tb.Helper()
	ref := wire.TaskRef{Run: "r", Task: "t1", Node: p.Describe().Graph.Start}
	outcome, err := p.Step(tb.Context(), wire.Step{TaskRef: ref, Replay: &wire.Replay{}})
	if err != nil || outcome.Kind != wire.Returned {
		tb.Fatalf("outcome %+v, error %v", outcome, err)
	}
	return string(outcome.Route.Value.JSON)
}

func TestEveryKindOfTarget(t *testing.T) {
	t.Parallel()
	word := "package words\n\nconst Word = \"ok\"\n"
	for name, c := range map[string]struct {
		files  files
		target string
	}{
		"lone file with a mark, CRLF and a constraint": {files{
			"a.go": "\ufeff" + strings.ReplaceAll("//go:build ignore\n\n"+flow("flows", "w", `"ok"`), "\n", "\r\n"),
		}, "a.go:Workflow"},
		"package main with a main and an embedded file, without an attribute": {files{
			"a.go":     flow("main", "w", "word", `_ "embed"`) + "//go:embed word.txt\nvar word string\nvar Other = len(word)\nfunc main() { panic(1) }\n",
			"word.txt": "ok",
		}, "a.go"},
		"file among rivals, broken files and a helper": {files{
			"a.go": flow("flows", "w", "word()"), "b.go": flow("flows", "other", `"no"`), "c.go": "package flows\nfunc {",
			"help.go": "package flows\nvar value string\nfunc word() string { return value }\n", "init.go": "package flows\nfunc init() { value = \"ok\" }\n",
		}, "a.go:Workflow"},
		"function with an error, in a directory with no module": {files{
			"a.go": flow("flows", "w", `"ok"`), "b.go": header("flows") + "var _ context.Context\nfunc Make() (*graph.Workflow, error) { return Workflow, nil }\n",
		}, ":Make"},
		"file in a module that does not require Trellis": {files{
			"go.mod": goMod, "internal/words/w.go": word, "flows/a.go": flow("flows", "w", "words.Word", `"example.test/mine/internal/words"`),
		}, "flows/a.go"},
		"internal package in a module that requires Trellis, from a checkout that is gone": {files{
			"go.mod":                goMod + "require " + loader.ModulePath + " v0.3.0\nreplace " + loader.ModulePath + " => ../gone\n",
			"x/internal/flows/a.go": flow("flows", "w", `"ok"`),
		}, "x/internal/flows"},
		"package in a module that requires less than Trellis's requirements do": {files{
			"go.mod":     goMod + "require github.com/google/go-cmp v0.1.0\nreplace github.com/google/go-cmp => ./cmp\n",
			"cmp/go.mod": "module github.com/google/go-cmp\n", "a.go": flow("flows", "w", `"ok"`),
		}, ""},
		"main package in a workspace": {files{
			"go.work": "go 1.21\nuse ./a\nuse ./b\n", "a/go.mod": goMod, "b/go.mod": "module example.test/words\ngo 1.21\n", "b/w.go": word,
			"a/cmd/a.go": flow("main", "w", "words.Word", `"example.test/words"`), "a/cmd/main.go": "package main\nfunc main() {}\n",
		}, "a/cmd:Workflow"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, scratch := project(t, c.files), t.TempDir()
			p := load(t, newLoader(t, loader.Options{Dir: scratch, Records: t.TempDir()}), dir+"/"+c.target)
			if got := result(t, p); got != `"ok"` {
				t.Errorf("the node returned %s", got)
			}
			if _, attr := loader.Split(p.Target); attr == "" {
				t.Errorf("target %s has no attribute", p.Target)
			}
			if doc := p.Describe().Docs["start"]; !strings.HasPrefix(doc.File, dir) || filepath.Base(doc.File) != "a.go" {
				t.Errorf("the node is placed in %s", doc.File)
			}
			if after := read(t, dir); !maps.Equal(after, c.files) {
				t.Errorf("the build changed the project: %q", after)
			}
			p.Close()
			if left := read(t, scratch); len(left) > 0 {
				t.Errorf("left behind: %q", slices.Collect(maps.Keys(left)))
			}
		})
	}
}

func TestImportPathOfADependency(t *testing.T) {
	dir := project(t, files{
		"go.mod":          "module example.test/mine\ngo 1.26.0\nrequire example.test/lib v1.0.0\nreplace example.test/lib => ./lib\n",
		"lib/go.mod":      "module example.test/lib\ngo 1.21\n",
		"lib/chat/a.go":   flow("chat", "w", "words.Word", `"example.test/lib/words"`),
		"lib/words/w.go":  "package words\nconst Word = \"ok\"\n",
		"flows/broken.go": "package flows\n\nvar Workflow = missing\n",
	})
	t.Chdir(dir)
	l := newLoader(t, loader.Options{})
	p := load(t, l, "example.test/lib/chat")
	if got := result(t, p); got != `"ok"` || p.Target != "example.test/lib/chat:Workflow" {
		t.Errorf("%s returned %s", p.Target, got)
	}
	want := []string{dir + "/go.mod", dir + "/lib/chat", dir + "/lib/words"}
	if got := p.Inputs(t.Context()); !slices.Equal(got, want) {
		t.Errorf("inputs %q, want %q", got, want)
	}
	refused(t, l, "example.test/lib/absent", link.StageImport, "neither a path")
	refused(t, l, "all", link.StageImport, "pattern")
	if detail := refused(t, l, "./flows", link.StageImport, "undefined: missing"); !strings.HasPrefix(detail, "flows/broken.go:3:16:") {
		t.Errorf("the error is not placed from the working directory: %s", detail)
	}
}

func refused(t *testing.T, l *loader.Loader, target string, stage link.Stage, texts ...string) (detail string) {
	t.Helper()
	p, err := l.Load(t.Context(), target)
	if err == nil {
		p.Close()
	}
	e, ok := errors.AsType[*loader.Error](err)
	if !ok || e.Stage != stage {
		t.Fatalf("%q: got %v, want stage %s", target, err, stage)
	}
	for _, text := range texts {
		if !strings.Contains(e.Detail, text) {
			t.Errorf("%q: the detail lacks %q:\n%s", target, text, e.Detail)
		}
	}
	return e.Detail
}

func TestMalformedTargets(t *testing.T) {
	t.Parallel()
	l := loader.New(loader.Options{Dir: t.TempDir()})
	for _, target := range []string{
		"", " ", ":Workflow", "a.go:", "a.go:two words", "-toolexec=x:Workflow", "./...", "a_test.go", "a\n.go", strings.Repeat("a", 5000),
	} {
		refused(t, l, target, link.StageTarget)
	}
}

func TestEveryStageOfFailure(t *testing.T) {
	t.Parallel()
	dir := project(t, files{
		"syntax.go":  "package flows\n\nfunc {\n",
		"types.go":   flow("flows", "w", "42"),
		"foreign.go": flow("flows", "w", `""`, `_ "example.test/absent"`),
		"host.go":    flow("flows", "w", `""`, `_ "`+loader.ModulePath+`"`),
		"dies.go":    flow("flows", "w", `""`) + `func init() { panic("no config") }`,
		"hangs.go":   flow("flows", "w", `""`, `"time"`) + `func init() { time.Sleep(time.Hour) }`,
		"defect.go":  strings.Replace(flow("flows", "w", `""`), ", graph.Start()", "", 1),
		"notes.txt":  "text",
		"empty/x":    "",
		"mod/go.mod": goMod,
		"mod/a.go":   flow("flows", "w", `""`, `_ "example.test/absent"`),
	})
	self, err := os.Executable()
	must(t, errors.Join(err, os.Symlink(self, dir+"/program"), os.Symlink("nowhere", dir+"/dangling.go")))
	for target, c := range map[string]struct {
		stage link.Stage
		text  string
	}{
		"absent.go":  {link.StageImport, "does not exist"},
		"notes.txt":  {link.StageImport, "neither a .go file nor"},
		"program":    {link.StageImport, "neither a .go file nor"},
		"mod":        {link.StageImport, "with go get"},
		"empty":      {link.StageImport, "no Go files"},
		"syntax.go":  {link.StageImport, dir + "/syntax.go:3:6: "},
		"types.go":   {link.StageImport, dir + "/types.go:7:58: cannot use 42"},
		"foreign.go": {link.StageImport, "Without a go.mod"},
		"host.go":    {link.StageImport, "must replace that module"},
		"dies.go":    {link.StageImport, "(exit status 2):\npanic: no config"},
		"hangs.go":   {link.StageImport, "did not start within"},
		"defect.go":  {link.StageFinalize, "defect.go:5"},
	} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			o := loader.Options{Dir: t.TempDir(), Records: t.TempDir()}
			if target == "hangs.go" {
				o.StartTimeout = 200 * time.Millisecond
			}
			refused(t, newLoader(t, o), filepath.Join(dir, target), c.stage, c.text)
			if left := read(t, o.Dir); len(left) > 0 {
				t.Errorf("left behind: %q", slices.Collect(maps.Keys(left)))
			}
		})
	}
}

func TestAttributes(t *testing.T) {
	t.Parallel()
	dir := project(t, files{"a.go": flow("flows", "w", `""`, `"errors"`) + `
var Nil *graph.Workflow
var Count = 3
func Fails() (*graph.Workflow, error) { return nil, errors.New("no key") }
func Panics() *graph.Workflow { panic("oops") }
func Needs(int) *graph.Workflow { return nil }
func Generic[T any]() {}
`})
	l := newLoader(t, loader.Options{})
	binary := filepath.Join(t.TempDir(), "all")
	must(t, loader.BuildUnchecked(t.Context(), l, dir+"/a.go", binary))
	for attr, text := range map[string]string{
		"":        "several workflows (Fails, Nil, Panics, Workflow)",
		":Absent": "its workflows are: Fails, Nil, Panics, Workflow",
		":Count":  "Count has type int",
		":Needs":  "Needs has type func(int)",
		":Nil":    "Nil is nil",
		":Fails":  "Fails failed: no key",
		":Panics": "panic: oops",
	} {
		refused(t, l, binary+attr, link.StageAttribute, text)
	}
}

func TestBuiltProgramNeedsNoGoAndOutlivesItsFile(t *testing.T) {
	dir := project(t, files{"a.go": flow("flows", "w", `"ok"`) + "var Second = Workflow\n"})
	l := newLoader(t, loader.Options{})
	binary := filepath.Join(dir, "bin", "flow")
	_, err := l.Build(t.Context(), dir+"/a.go:Workflow", loader.Output{Path: binary})
	must(t, err)
	if _, err := l.Build(t.Context(), dir+"/a.go:Workflow", loader.Output{Path: dir + "/a.go"}); err == nil {
		t.Error("Build overwrote a source file")
	}
	if out, err := exec.Command(binary).CombinedOutput(); err == nil || !strings.Contains(string(out), "trellis serve") {
		t.Errorf("run by hand, it said %q (%v)", out, err)
	}

	t.Setenv("PATH", "")
	refused(t, l, dir+"/a.go:Workflow", link.StageImport, "install Go")
	p := load(t, l, binary)
	must(t, os.Remove(binary))
	if got := result(t, p); got != `"ok"` {
		t.Errorf("the node returned %s", got)
	}
}

func TestDigestFollowsTheCode(t *testing.T) {
	t.Parallel()
	dir := project(t, files{"a.go": flow("flows", "w", `"one"`)})
	first := load(t, newLoader(t, loader.Options{}), dir+"/a.go")
	l := newLoader(t, loader.Options{})
	if again := load(t, l, dir+"/a.go"); again.Digest != first.Digest {
		t.Error("the same code has two digests")
	}
	write(t, dir, files{"a.go": flow("flows", "w", `"two"`)})
	if edited := load(t, l, dir+"/a.go"); edited.Digest == first.Digest || result(t, edited) != `"two"` {
		t.Error("an edit went unnoticed")
	}
}

func TestWrittenModuleServesAProject(t *testing.T) {
	t.Parallel()
	dir := project(t, files{"flows/a.go": flow("flows", "w", "graph.Mine")})
	copied := copyTrellis(t, dir+"/.copy")
	if strings.Contains(copied["go.mod"], "temporal") {
		t.Errorf("authors inherit the host's requirements:\n%s", copied["go.mod"])
	}
	write(t, dir, files{
		"go.mod": strings.Replace(copied["go.mod"], loader.ModulePath, "example.test/mine", 1) +
			"require " + loader.ModulePath + " v0.0.0\nreplace " + loader.ModulePath + " => ./.copy\n",
		"go.sum":              copied["go.sum"],
		".copy/graph/mine.go": "package graph\nconst Mine = \"the project's copy\"\n",
	})
	l := newLoader(t, loader.Options{})
	if got := result(t, load(t, l, dir+"/flows")); got != `"the project's copy"` {
		t.Errorf("the node returned %s", got)
	}

	const methods = "internal/link/methods.go"
	current := fmt.Sprintf("const Version = %d", link.Version)
	write(t, dir+"/.copy", files{methods: strings.Replace(copied[methods], current, "const Version = 999", 1)})
	refused(t, l, dir+"/flows", link.StageImport, "protocol 999", "trellis build")
}

func TestTrellisIsNeverFetched(t *testing.T) {
	var asked atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Store(true); strings.Contains(r.URL.Path, loader.ModulePath) {
			t.Errorf("the proxy was asked for %s", r.URL.Path)
		}
		http.NotFound(w, r)
	}))
	defer proxy.Close()
	t.Setenv("GOPROXY", proxy.URL)
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOFLAGS", "-mod=mod")
	// The replacement is of a version that is not the one required, so Go looks for that one.
	dir := project(t, files{
		"go.mod": "module example.test/mine\ngo 1.26.0\nrequire example.test/other v1.0.0\n" +
			"require " + loader.ModulePath + " v0.3.0\nreplace " + loader.ModulePath + " v0.2.0 => ./copy\n",
		"copy/go.mod": "module " + loader.ModulePath + "\n",
		"a.go":        flow("flows", "w", `""`, `_ "example.test/other"`),
	})
	refused(t, newLoader(t, loader.Options{}), dir+"/a.go", link.StageImport)
	if !asked.Load() {
		t.Error("the proxy was not asked for the other module either")
	}
}

func TestALoaderClearsAwayOnlyPrograms(t *testing.T) {
	t.Parallel()
	dir := project(t, files{"trellis-program-1/trellis-flow": "of a killed host", "mine.txt": "kept"})
	refused(t, newLoader(t, loader.Options{Dir: dir}), dir+"/mine.txt", link.StageImport)
	if left := read(t, dir); !maps.Equal(left, files{"mine.txt": "kept"}) {
		t.Errorf("left %q", left)
	}
}

func TestDiscovery(t *testing.T) {
	t.Parallel()
	dir := project(t, files{
		"two.go": flow("flows", "one", `""`) +
			"var Two = graph.New(\"two\", graph.Node(start, graph.Start()))\nfunc Again() *graph.Workflow { return Two }\n",
		"none.go":       header("flows") + "var ErrX = graph.NonRetryable(context.Canceled)\n",
		"helper.go":     "package flows\nvar Limit = 3\n",
		"deep/b.go":     flow("deep", "b", `""`),
		"deep/known.go": flow("deep", "known", `""`),
		"deep/bad.go":   "pakage deep",
		"b_test.go":     flow("flows", "x", `""`), "_old/a.go": flow("old", "x", `""`), "testdata/a.go": flow("x", "x", `""`),
	})
	got, err := loader.Candidates(t.Context(), dir, func(target string) bool { return target == dir+"/deep/known.go:Workflow" })
	if want := []string{dir + "/none.go", dir + "/two.go", dir + "/deep/b.go", dir + "/deep/bad.go"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("candidates %q (%v), want %q", got, err, want)
	}
	if got, err := loader.Candidates(t.Context(), dir+"/absent", nil); got != nil || err != nil {
		t.Errorf("a missing directory gave %q, %v", got, err)
	}
	l := newLoader(t, loader.Options{})
	var names []string
	for _, file := range []string{"none.go", "two.go"} {
		programs, err := l.LoadAll(t.Context(), filepath.Join(dir, file))
		must(t, err)
		for _, p := range programs {
			names = append(names, p.Describe().Graph.Name)
			p.Close()
		}
	}
	if !slices.Equal(names, []string{"two", "one"}) {
		t.Errorf("found %q", names)
	}
}

// BenchmarkReload reports the time to load an edited file as a multiple of a plain go build of the same edit.
func BenchmarkReload(b *testing.B) {
	dir := project(b, files{})
	copied := copyTrellis(b, dir+"/plain/.copy")
	write(b, dir, files{"plain/go.sum": copied["go.sum"], "plain/go.mod": strings.Replace(copied["go.mod"], loader.ModulePath, "example.test/mine", 1) +
		"require " + loader.ModulePath + " v0.0.0\nreplace " + loader.ModulePath + " => ./.copy\n"})
	l := newLoader(b, loader.Options{})
	round := func() (reload, plain time.Duration) {
		text := flow("main", "w", fmt.Sprintf(`"%d"`, time.Now().UnixNano())) + "func main() { _ = Workflow.Check() }\n"
		write(b, dir, files{"lone/a.go": text, "plain/a.go": text})
		began := time.Now()
		p := load(b, l, dir+"/lone/a.go")
		reload = time.Since(began)
		p.Close()
		build := exec.Command("go", "build", "-o", "out", "a.go")
		build.Dir, began = dir+"/plain", time.Now()
		if out, err := build.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		return reload, time.Since(began)
	}
	round() // fills the build cache
	var reload, plain time.Duration
	for b.Loop() {
		r, p := round()
		reload, plain = reload+r, plain+p
	}
	b.ReportMetric(float64(reload)/float64(plain), "reload/build")
}
