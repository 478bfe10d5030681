package loader

import (
	"errors"
	"go/ast"
	gobuild "go/build"
	"go/parser"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// source is one of the author's files. One that is broken holds what could be read of it.
type source struct {
	path   string
	text   []byte
	syntax *ast.File
	broken error
	// declares holds the package-level names; uses, the other names that the file mentions unqualified.
	declares, uses map[string]bool
	// hasEffects says that the file has methods or an init function, which matter without being named.
	hasEffects bool
	// attrs lists the exported names that may be workflows.
	attrs []attribute
}

type attribute struct {
	name     string
	variable bool
	// likely is false for what is plainly something else.
	likely bool
	// workflow is the name that its declaration gives a workflow, if that can be read without a build.
	workflow string
}

func readSource(path string) *source {
	s := &source{path: path, declares: map[string]bool{}, uses: map[string]bool{}}
	s.text, s.broken = os.ReadFile(path)
	var err error
	s.syntax, err = parser.ParseFile(token.NewFileSet(), path, string(s.text), parser.SkipObjectResolution)
	if err != nil && s.broken == nil {
		var all strings.Builder
		scanner.PrintError(&all, err)
		s.broken = errors.New(strings.TrimSpace(all.String()))
	}
	for _, decl := range s.syntax.Decls {
		s.declare(decl)
		ast.Inspect(decl, s.use)
	}
	return s
}

func (s *source) declare(decl ast.Decl) {
	switch d := decl.(type) {
	case *ast.FuncDecl:
		if d.Recv != nil || d.Name.Name == "init" {
			s.hasEffects = true
			return
		}
		s.declares[d.Name.Name] = true
		if d.Name.IsExported() && d.Type.TypeParams == nil {
			likely := d.Type.Params.NumFields() == 0 && d.Type.Results.NumFields() > 0 && namesWorkflow(d.Type.Results.List[0].Type)
			s.attrs = append(s.attrs, attribute{name: d.Name.Name, likely: likely, workflow: declaredName(d)})
		}
	case *ast.GenDecl:
		for _, spec := range d.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				s.declares[spec.Name.Name] = true
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					s.declares[name.Name] = true
					if d.Tok == token.VAR && name.IsExported() {
						s.attrs = append(s.attrs, attribute{name: name.Name, variable: true, likely: mayBeWorkflow(spec), workflow: declaredName(spec)})
					}
				}
			}
		}
	}
	delete(s.declares, "_")
}

func (s *source) use(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.SelectorExpr:
		ast.Inspect(n.X, s.use)
		return false
	case *ast.Field: // its names are its own, as those of a struct of edges are
		ast.Inspect(n.Type, s.use)
		return false
	case *ast.Ident:
		s.uses[n.Name] = true
	}
	return true
}

func namesWorkflow(typ ast.Expr) (found bool) {
	ast.Inspect(typ, func(n ast.Node) bool {
		id, ok := n.(*ast.Ident)
		found = found || ok && id.Name == "Workflow"
		return !found
	})
	return found
}

func mayBeWorkflow(spec *ast.ValueSpec) bool {
	if spec.Type != nil {
		return namesWorkflow(spec.Type)
	}
	return slices.ContainsFunc(spec.Values, func(value ast.Expr) bool {
		switch value.(type) {
		case *ast.BasicLit, *ast.CompositeLit, *ast.UnaryExpr, *ast.BinaryExpr:
			return false
		}
		return true
	})
}

func importsOf(file *ast.File) []string {
	var paths []string
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value) // one that does not parse is the compiler's to report
		paths = append(paths, path)
	}
	return paths
}

// readPackage reads the files in dir that matcher would build.
func readPackage(matcher gobuild.Context, dir string) ([]*source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []*source
	for _, e := range entries {
		name := e.Name()
		if e.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		if match, err := matcher.MatchFile(dir, name); !match && err == nil {
			continue
		}
		files = append(files, readSource(filepath.Join(dir, name)))
	}
	return files, nil
}

// filesToBuild returns a file and those beside it that it is built with. A directory
// of flows may be one package, or files that stand alone and declare the same
// names, or both. So a file that has nothing to do with its neighbours is built
// alone, and their faults are not its own. Any other is built with those it
// needs, and then with every one that parses and declares no name a second time.
func filesToBuild(first *source, neighbours []*source) []*source {
	files := []*source{first}
	declared := func(name string) bool {
		return slices.ContainsFunc(files, func(f *source) bool { return f.declares[name] })
	}
	used := func(name string) bool {
		return slices.ContainsFunc(files, func(f *source) bool { return f.uses[name] })
	}
	admit := func(wanted func(*source) bool) (grown bool) {
		for _, n := range neighbours {
			if n.path != first.path && !slices.Contains(files, n) && n.syntax.Name.Name == first.syntax.Name.Name &&
				!anyName(n.declares, declared) && wanted(n) {
				files, grown = append(files, n), true
			}
		}
		return grown
	}
	for admit(func(n *source) bool { return anyName(n.declares, used) || n.hasEffects && anyName(n.uses, declared) }) {
	}
	if len(files) > 1 {
		admit(func(n *source) bool { return n.broken == nil && !n.looksLikeFlow() && n.needsOnly(files, neighbours) })
	}
	return files
}

// needsOnly reports whether no name that s uses is declared by a neighbour outside files.
func (s *source) needsOnly(files, neighbours []*source) bool {
	return !slices.ContainsFunc(neighbours, func(n *source) bool {
		return n != s && !slices.ContainsFunc(files, func(f *source) bool { return f.path == n.path }) &&
			anyName(n.declares, func(name string) bool { return s.uses[name] })
	})
}

// looksLikeFlow reports whether the file is worth building to see if it exports a workflow.
func (s *source) looksLikeFlow() bool {
	authored := slices.ContainsFunc(importsOf(s.syntax), func(path string) bool { return within(path, ModulePath) })
	return slices.ContainsFunc(s.attrs, func(a attribute) bool {
		return a.likely && (authored || strings.Contains(a.name, "Workflow"))
	})
}

func anyName(names map[string]bool, holds func(string) bool) bool {
	for name := range names {
		if holds(name) {
			return true
		}
	}
	return false
}

// asMain returns the file as part of package main, with any main function of its own out of the way. No line moves.
func (s *source) asMain() []byte {
	text := slices.Clone(s.text)
	offset := func(n ast.Node) int { return int(n.Pos() - s.syntax.FileStart) }
	for _, decl := range s.syntax.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil && f.Name.Name == "main" {
			copy(text[offset(f.Name):], "_   ")
		}
	}
	clause := offset(s.syntax.Name)
	return slices.Replace(text, clause, clause+len(s.syntax.Name.Name), []byte("main")...)
}
