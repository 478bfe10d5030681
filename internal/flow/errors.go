package flow

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// finalError dead-letters a task at once.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks err as one that is not to be retried. It returns nil for nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

// IsFinal reports whether err wraps one that Final has marked.
func IsFinal(err error) bool {
	_, ok := errors.AsType[finalError](err)
	return ok
}

// Fault returns a graph error: a mistake in the workflow itself. The attempt
// that ctx belongs to dead-letters, even if its body ignores the error.
func Fault(ctx context.Context, format string, args ...any) error {
	err := Final(fmt.Errorf("graph error: "+format, args...))
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		s.attempt.cancel(err)
	}
	return err
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("timed out after %s", time.Duration(e)) }
func (timeoutError) Unwrap() error   { return context.DeadlineExceeded }

// maxError bounds the error that a task keeps. The work log has the whole of a longer one.
const maxError = 4000
