package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

const module = "github.com/trellis-flow/trellis"

// hostParts take internal types that no other module can get a value of. So it does not matter which those are,
// nor what an interface there requires.
var hostParts = []string{module + "/activities", module + "/api", module + "/workflows"}

func isInternal(path string) bool {
	return strings.HasPrefix(path, module) && strings.Contains(path+"/", "/internal/")
}

// listing has a line for each thing that a program can rely on, as the files in Go's own api directory do.
// A compatible change only adds lines.
type listing struct {
	lines    []string
	hostPart bool
	// reached holds the types that have been listed although no program can name them.
	reached []*types.TypeName
}

func (l *listing) add(words ...string) { l.lines = append(l.lines, strings.Join(words, " ")) }

func (l *listing) addPackage(p *types.Package) {
	l.hostPart = slices.Contains(hostParts, p.Path())
	for _, name := range p.Scope().Names() {
		o := p.Scope().Lookup(name)
		if !o.Exported() {
			continue
		}
		switch o := o.(type) {
		case *types.Const:
			l.add(nameOf(o), "const", l.text(o.Type()), "=", o.Val().ExactString())
		case *types.Var:
			l.add(nameOf(o), "var", l.text(o.Type()))
		case *types.Func:
			l.add(nameOf(o), l.text(o.Type()))
		case *types.TypeName:
			l.addType(o)
		}
	}
}

// nameOf leaves out which internal package has a name, so that it may move.
func nameOf(o types.Object) string {
	switch p := o.Pkg(); {
	case p == nil:
		return o.Name()
	case isInternal(p.Path()):
		return "internal." + o.Name()
	case p.Path() == module:
		return "trellis." + o.Name()
	default:
		return strings.TrimPrefix(p.Path(), module+"/") + "." + o.Name()
	}
}

func (l *listing) addType(o *types.TypeName) {
	name := nameOf(o)
	t, ok := o.Type().(*types.Named)
	if !ok {
		l.add(name, "=", l.text(types.Unalias(o.Type())))
		return
	}
	kind := "type" + l.typeParams(t.TypeParams())
	switch u := t.Underlying().(type) {
	case *types.Struct:
		l.add(name, kind, "struct")
		l.addFields(name, u)
		if types.Comparable(t) && !l.hostPart {
			l.add(name, "is comparable")
		}
	case *types.Interface:
		l.add(name, kind, "interface")
		var required []string
		for m := range u.Methods() {
			required = append(required, m.Name())
		}
		if sealed := slices.ContainsFunc(slices.Collect(u.Methods()), func(m *types.Func) bool { return !m.Exported() }); !sealed && !l.hostPart {
			l.add(name, "requires", strings.Join(required, ", "))
		}
	default:
		l.add(name, kind, l.text(u))
	}
	for prefix, receiver := range map[string]types.Type{"": t, "*": types.NewPointer(t)} {
		for m := range types.NewMethodSet(receiver).Methods() {
			if m.Obj().Exported() {
				l.add(name+"."+m.Obj().Name(), prefix+"method", l.text(m.Type()))
			}
		}
	}
}

func (l *listing) addFields(owner string, s *types.Struct) {
	for f := range s.Fields() {
		if f.Exported() {
			l.add(owner+"."+f.Name(), "field", l.text(f.Type()))
		} else if inner, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			l.addFields(owner, inner)
		}
	}
}

// text is types.TypeString without the names of parameters. It also lists the hidden types that it meets.
func (l *listing) text(t types.Type) string {
	switch t := t.(type) {
	case *types.Alias:
		if p := t.Obj().Pkg(); p == nil || !strings.HasPrefix(p.Path(), module) {
			return nameOf(t.Obj())
		}
		return l.text(t.Rhs())
	case *types.Named:
		o := t.Obj()
		if hidden := o.Pkg() != nil && (isInternal(o.Pkg().Path()) || !o.Exported()); hidden && l.hostPart {
			return "internal"
		} else if hidden && !slices.Contains(l.reached, o) {
			l.reached = append(l.reached, o)
			l.addType(o)
		}
		if t.TypeArgs().Len() == 0 {
			return nameOf(o)
		}
		var args []string
		for arg := range t.TypeArgs().Types() {
			args = append(args, l.text(arg))
		}
		return nameOf(o) + "[" + strings.Join(args, ", ") + "]"
	case *types.Pointer:
		return "*" + l.text(t.Elem())
	case *types.Slice:
		return "[]" + l.text(t.Elem())
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", l.text(t.Key()), l.text(t.Elem()))
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.text(t.Elem())
	case *types.Signature:
		text := "func" + l.typeParams(t.TypeParams()) + l.tuple(t.Params(), t.Variadic())
		if t.Results().Len() > 0 {
			text += " " + l.tuple(t.Results(), false)
		}
		return text
	default:
		return strings.ReplaceAll(t.String(), "interface{}", "any")
	}
}

func (l *listing) tuple(vars *types.Tuple, variadic bool) string {
	var texts []string
	for v := range vars.Variables() {
		texts = append(texts, l.text(v.Type()))
	}
	if last := len(texts) - 1; variadic {
		texts[last] = "..." + strings.TrimPrefix(texts[last], "[]")
	}
	return "(" + strings.Join(texts, ", ") + ")"
}

func (l *listing) typeParams(params *types.TypeParamList) string {
	if params.Len() == 0 {
		return ""
	}
	var texts []string
	for p := range params.TypeParams() {
		texts = append(texts, p.String()+" "+l.text(p.Constraint()))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}
