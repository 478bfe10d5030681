package logging

import (
	"fmt"
	"regexp"

	"github.com/rs/zerolog"
	"go.temporal.io/sdk/log"
)

// Temporal adapts l for the Temporal SDK. The SDK's routine messages, such as
// a worker starting, is logged at debug level.
func Temporal(l zerolog.Logger) log.Logger {
	return sdkLogger{l.With().Str("component", "temporal").Logger()}
}

// taskOfActivity matches the ids that the interpreter gives to the steps and sessions of a task.
var taskOfActivity = regexp.MustCompile(`^(t\d+)-\d+$`)

type sdkLogger struct{ log zerolog.Logger }

func (l sdkLogger) Debug(msg string, pairs ...any) { emit(l.log.Debug(), msg, pairs) }
func (l sdkLogger) Info(msg string, pairs ...any)  { emit(l.log.Debug(), msg, pairs) }
func (l sdkLogger) Warn(msg string, pairs ...any)  { emit(l.log.Warn(), msg, pairs) }
func (l sdkLogger) Error(msg string, pairs ...any) { emit(l.log.Error(), msg, pairs) }

func emit(e *zerolog.Event, msg string, pairs []any) {
	if !e.Enabled() {
		return
	}
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		key := fmt.Sprint(pairs[0])
		switch key {
		case "WorkflowID":
			key = "run"
		case "RunID":
			key = "execution"
		case "ActivityID":
			if task := taskOfActivity.FindStringSubmatch(fmt.Sprint(pairs[1])); task != nil {
				e.Str("task", task[1])
			}
		}
		switch value := pairs[1].(type) {
		case error, fmt.Stringer:
			e.Str(key, fmt.Sprint(value))
		default:
			e.Interface(key, value)
		}
	}
	if len(pairs) == 1 {
		e.Interface("extra", pairs[0])
	}
	e.Msg(msg)
}
