package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// ErrNoSignal is what [Await] returns when its time has run out. A body that returns it is not retried.
var ErrNoSignal = flow.ErrNoSignal

// Await waits for a signal with a key of up to 500 bytes, as `trellis signal` sends, and returns its value.
// A signal that came early has been kept, and each is taken once. Fields that T lacks are ignored; a value that
// does not fit is dropped and logged, and the wait goes on. With a T of struct{}, any signal will do.
//
// Its one option is [Within]. Like [Ask], it holds no slot, stops the node's [Timeout], and waits anew in a retry.
func Await[T any](ctx context.Context, key string, options ...AskOption) (value T, _ error) {
	var q asking
	if q.apply(options); q.Mode != "" || q.aboutPeople != "" {
		return value, flow.Fault(ctx, "graph.Await: %s is for questions; its one option is graph.Within", cmp.Or(q.aboutPeople, "graph.Options"))
	}
	if err := wire.CheckKey(key); err != nil {
		return value, flow.Fault(ctx, "graph.Await: %v", err)
	}
	if err := schema.Carries(reflect.TypeFor[T]()); err != nil {
		return value, flow.Fault(ctx, "graph.Await: %s cannot be passed as JSON: %v", schema.Name(reflect.TypeFor[T]()), err)
	}
	err := flow.Await(ctx, key, q.Within, func(raw json.RawMessage) (err error) {
		value, err = readPart[T](raw)
		return err
	})
	return value, err
}

// readPart reads as much of a value that was not written as a T as a T has a place for.
func readPart[T any](raw json.RawMessage) (value T, _ error) {
	t := reflect.TypeFor[T]()
	if (t.Kind() == reflect.Struct && t.NumField() == 0) || (len(raw) == 0 && schema.Nilable(t)) {
		return value, nil
	}
	shape := schema.ShapeOf(t)
	shape.Optional = false
	v, err := decode(raw, t, shape, func(raw json.RawMessage, into any) error {
		_, err := shape.Read(raw, into)
		return err
	})
	if err != nil {
		return value, fmt.Errorf("the value does not fit %s: %w", schema.Name(t), err)
	}
	reflect.ValueOf(&value).Elem().Set(v)
	return value, nil
}
