package protocol

import (
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
)

// Tracer is called each time a run's interpreter is built, which includes every replay. The function that it returns
// is called at each turn that is not replayed, with the spans that ended in it, if any. Neither may block.
// Temporal has yet to accept that turn, and if it refuses, another interpreter takes it again.
type Tracer func(workflowID string) func(spans []machine.Span, ended time.Time)
