package blob

import (
	"context"
	"errors"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
)

// Unavailable reports whether err is the store's, and so may pass once someone has mended it.
func Unavailable(err error) bool { return errors.Is(err, ErrFault) || errors.Is(err, ErrMissing) }

type observerKey struct{}

// Observe returns a context under which Wait tells observer of the error that it waits out, and then of nil.
func Observe(ctx context.Context, observer func(error)) context.Context {
	return context.WithValue(ctx, observerKey{}, observer)
}

// Wait calls try until its error is not the store's, or ctx has ended, and returns the last error. It tries at least once.
func Wait(ctx context.Context, try func() error) error {
	err := try()
	if !Unavailable(err) {
		return err
	}
	if observer, ok := ctx.Value(observerKey{}).(func(error)); ok {
		observer(err)
		defer observer(nil)
	}
	for pause := 100 * time.Millisecond; Unavailable(err) && clock.Sleep(ctx, pause) == nil; pause = min(2*pause, 2*time.Second) {
		err = try()
	}
	return err
}
