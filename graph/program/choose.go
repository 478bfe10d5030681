package program

import (
	"fmt"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/link"
)

type constructor = func() (*graph.Workflow, error)

// choose returns the workflow called name, or the only one if name is empty.
func choose(attrs map[string]any, name string) (string, *graph.Workflow, *link.Refusal) {
	choices := slices.DeleteFunc(slices.Sorted(maps.Keys(attrs)), func(n string) bool { return constructorOf(attrs[n]) == nil })
	refuse := func(format string, args ...any) (string, *graph.Workflow, *link.Refusal) {
		return "", nil, &link.Refusal{Stage: link.StageAttribute, Detail: fmt.Sprintf(format, args...), Empty: len(choices) == 0}
	}
	switch {
	case name != "":
	case len(choices) == 1:
		name = choices[0]
	case len(choices) == 0:
		return refuse("it exports no workflow; declare one, as in: var Workflow = graph.New(...)")
	default:
		return "", nil, &link.Refusal{Stage: link.StageAttribute, Choices: choices, Detail: fmt.Sprintf(
			"it exports several workflows (%s); name one after a colon, as in :%s", strings.Join(choices, ", "), choices[0])}
	}

	attr, declared := attrs[name]
	build := constructorOf(attr)
	if build == nil {
		offer := "it exports no workflow"
		if len(choices) > 0 {
			offer = "its workflows are: " + strings.Join(choices, ", ")
		}
		if !declared {
			return refuse("it exports no workflow called %s; %s", name, offer)
		}
		t := reflect.TypeOf(attr)
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		return refuse("%s has type %s, not *graph.Workflow or a function without parameters that returns one; %s", name, t, offer)
	}
	wf, err := buildSafely(build)
	switch {
	case err != nil:
		return refuse("%s failed: %v", name, err)
	case wf == nil:
		return refuse("%s is nil; make the workflow with graph.New", name)
	}
	return name, wf, nil
}

// constructorOf returns nil for a variable or function that is not a workflow.
func constructorOf(attr any) constructor {
	switch a := attr.(type) {
	case **graph.Workflow:
		return func() (*graph.Workflow, error) { return *a, nil }
	case func() *graph.Workflow:
		return func() (*graph.Workflow, error) { return a(), nil }
	case constructor:
		return a
	case *func() *graph.Workflow:
		return constructorOf(*a)
	case *constructor:
		return *a
	}
	return nil
}

func buildSafely(build constructor) (wf *graph.Workflow, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
		}
	}()
	return build()
}
