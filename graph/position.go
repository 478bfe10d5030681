package graph

import (
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

// position is a place in an author's source.
type position struct {
	file string
	line int
}

var (
	// builders matches the functions of the packages that build workflows on an author's behalf.
	builders = regexp.MustCompile(`^github\.com/trellis-flow/trellis/graph(/steps|/plugin)?\.`)
	// nameless matches the names that the runtime gives to closures and to functions made by reflection.
	nameless = regexp.MustCompile(`\.func\d+(\.\d+)*$|^reflect\.`)
)

// callerPosition returns where the author called into this package.
func callerPosition() position {
	var pcs [16]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for {
		if f, more := frames.Next(); !more || !builders.MatchString(f.Function) {
			return position{f.File, f.Line}
		}
	}
}

// identify returns a body's name, "" for a closure, and its position, or that of its caller if it has none of its own.
func identify(fn reflect.Value) (string, position) {
	if fn.Kind() != reflect.Func || fn.IsNil() {
		return "", callerPosition()
	}
	f := runtime.FuncForPC(fn.Pointer())
	full := strings.ReplaceAll(strings.TrimSuffix(f.Name(), "-fm"), "[...]", "")
	name := full[strings.LastIndexByte(full, '.')+1:]
	if nameless.MatchString(full) {
		name = ""
	}
	file, line := f.FileLine(f.Entry())
	if !strings.HasSuffix(file, ".go") || builders.MatchString(full) { // a wrapper, such as a method value's
		return name, callerPosition()
	}
	return name, position{file, line}
}
