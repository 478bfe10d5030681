// Package exit gives errors the exit codes of the trellis command.
package exit

import "fmt"

// The exit codes, besides 0.
const (
	Failed      = 1
	Usage       = 2
	NoServer    = 3
	Interrupted = 130
)

// Error is an error with its exit code.
type Error struct {
	error
	Code int
}

func (e Error) Unwrap() error { return e.error }

// Errorf returns an Error.
func Errorf(code int, format string, args ...any) error {
	return Error{fmt.Errorf(format, args...), code}
}
