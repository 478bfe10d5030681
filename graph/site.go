package graph

import (
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

// site is a place in an author's source.
type site struct {
	file string
	line int
}

var (
	// builders matches the functions of the packages that build workflows on an author's behalf.
	builders = regexp.MustCompile(`^github\.com/trellis-flow/trellis/graph(/steps|/plugin)?\.`)
	// nameless matches the names that the runtime gives to closures and to functions made by reflection.
	nameless = regexp.MustCompile(`\.func\d+(\.\d+)*$|^reflect\.`)
)

// callSite returns where the author called into this package.
func callSite() site {
	var pcs [16]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for {
		if f, more := frames.Next(); !more || !builders.MatchString(f.Function) {
			return site{f.File, f.Line}
		}
	}
}

// identify returns a body's name, "" for a closure, and where to send its author.
func identify(fn reflect.Value) (string, site) {
	if fn.Kind() != reflect.Func || fn.IsNil() {
		return "", callSite()
	}
	f := runtime.FuncForPC(fn.Pointer())
	full := strings.ReplaceAll(strings.TrimSuffix(f.Name(), "-fm"), "[...]", "")
	name := full[strings.LastIndexByte(full, '.')+1:]
	if nameless.MatchString(full) {
		name = ""
	}
	file, line := f.FileLine(f.Entry())
	if !strings.HasSuffix(file, ".go") || builders.MatchString(full) { // a wrapper, such as a method value's
		return name, callSite()
	}
	return name, site{file, line}
}
