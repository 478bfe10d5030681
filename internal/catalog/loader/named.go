package loader

import (
	"context"
	"go/ast"
	gobuild "go/build"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
)

// Match is a target that may be the workflow of some name.
type Match struct {
	Target string
	// Certain says that its source gives it that name. Of any other, only a build can tell.
	Certain bool
}

// Beside returns the matches for a name in the program's package, or in its file and the files next to that. It builds nothing.
func (p *Program) Beside(ctx context.Context, name string) []Match {
	if p.build == nil {
		return nil
	}
	where, _ := Split(p.Target)
	files, _ := readPackage(matcher(ctx), p.build.home) // what cannot be read has no match
	if p.build.kind != goFile {
		return matches(files, name, func(*source) string { return where })
	}
	if i := slices.IndexFunc(files, func(f *source) bool { return f.path == p.build.where }); i > 0 {
		files[0], files[i] = files[i], files[0]
	}
	return matches(files, name, func(f *source) string { return filepath.Join(filepath.Dir(where), filepath.Base(f.path)) })
}

// Under is Beside for the directories that discovery reads.
func Under(ctx context.Context, root, name string) []Match {
	dirs, _ := Directories(root) // what cannot be read has no match
	if len(dirs) == 0 {
		return nil
	}
	var files []*source
	constraints := matcher(ctx)
	for _, dir := range dirs {
		more, _ := readPackage(constraints, dir)
		files = append(files, more...)
	}
	return matches(files, name, func(f *source) string { return f.path })
}

func matcher(ctx context.Context) gobuild.Context {
	constraints, err := new(build).constraints(ctx)
	if err != nil { // loading a target says what is wrong with the go command
		return gobuild.Default
	}
	return constraints
}

// matches puts the certain ones first.
func matches(files []*source, name string, where func(*source) string) []Match {
	var certain, possible []Match
	for _, f := range files {
		for _, a := range f.attrs {
			switch target := Join(where(f), a.name); {
			case !a.likely:
			case a.workflow == name && name != "":
				certain = append(certain, Match{Target: target, Certain: true})
			case a.workflow == "" && f.looksLikeFlow():
				possible = append(possible, Match{Target: target})
			}
		}
	}
	return append(certain, possible...)
}

// declaredName returns the name in a declaration's only call of graph.New or steps.Chain, if that is a literal.
func declaredName(decl ast.Node) (name string) {
	calls := 0
	ast.Inspect(decl, func(n ast.Node) bool {
		if call, ok := n.(*ast.CallExpr); ok && len(call.Args) > 0 && makesWorkflow(call.Fun) {
			calls++
			if literal, ok := call.Args[0].(*ast.BasicLit); ok && literal.Kind == token.STRING {
				name, _ = strconv.Unquote(literal.Value) // one that does not parse is the compiler's to report
			}
		}
		return true
	})
	if calls != 1 {
		return ""
	}
	return name
}

func makesWorkflow(fun ast.Expr) bool {
	selector, ok := fun.(*ast.SelectorExpr)
	if !ok {
		return false
	}
	pkg, ok := selector.X.(*ast.Ident)
	return ok && slices.Contains([]string{"graph.New", "steps.Chain"}, pkg.Name+"."+selector.Sel.Name)
}
