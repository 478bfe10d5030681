package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// SpanRef names a span and its trace by their ids in hex. The ids are digests
// of stored facts, so every host and every replay arrives at the same ones.
type SpanRef struct {
	Trace string `json:"trace"`
	Span  string `json:"span"`
}

// NewTrace returns the trace that the facts name, with no span.
func NewTrace(facts ...string) SpanRef { return SpanRef{Trace: hexDigest(facts, 16)} }

// Derive returns the span of the same trace that r and the facts name.
func (r SpanRef) Derive(facts ...string) SpanRef {
	return SpanRef{Trace: r.Trace, Span: hexDigest(append([]string{r.Trace, r.Span}, facts...), 8)}
}

//workflowcheck:ignore
func hexDigest(facts []string, bytes int) string {
	sum := sha256.Sum256([]byte(strings.Join(facts, "\x00")))
	return hex.EncodeToString(sum[:bytes])
}
