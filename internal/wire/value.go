// Package wire holds the plain data that passes between the interpreter, the
// activities and flow programs. Most of it is stored in Temporal histories, so
// a JSON name here never changes and a new field must be optional.
package wire

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/trellis-flow/trellis/internal/clip"
)

// InlineLimit is the size in bytes past which a value is kept in the blob store.
const InlineLimit = 8 << 10

// SmallValue is a size in bytes of which a run's state can hold tens of thousands.
const SmallValue = 256

// Value is a JSON value, carried inline or as a reference to a blob of its run.
// The zero Value is "no value", which differs from JSON null.
type Value struct {
	JSON json.RawMessage `json:"json,omitempty"`
	// Blob is the SHA-256 of the blob that holds the value at [Offset, Offset+Size).
	Blob   string `json:"blob,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Size   int64  `json:"size,omitempty"`
	// Run names the descendant that has the blob, if the run itself does not.
	Run string `json:"run,omitempty"`
}

// IsZero reports whether there is no value.
func (v Value) IsZero() bool { return len(v.JSON) == 0 && v.Blob == "" }

// Preview returns the beginning of an inline value's JSON, as a JSON string. Any other value is returned as it is.
func (v Value) Preview() Value {
	const length = 160
	if len(v.JSON) == 0 {
		return v
	}
	return Text(clip.Head(string(v.JSON[:min(len(v.JSON), length+1)]), length))
}

// Inline carries raw as it is.
func Inline(raw json.RawMessage) Value { return Value{JSON: raw} }

// Text carries s as a JSON string.
func Text(s string) Value {
	raw, _ := json.Marshal(s) //nolint:errchkjson // a string always encodes
	return Inline(raw)
}

// Output is the output of a run whose branches ended with these inline values: the one value, or else an array.
func Output(ends []Value) json.RawMessage {
	values := make([][]byte, len(ends))
	for i, end := range ends {
		if values[i] = end.JSON; len(end.JSON) == 0 {
			values[i] = []byte("null")
		}
	}
	if len(values) == 1 {
		return values[0]
	}
	return slices.Concat([]byte("["), bytes.Join(values, []byte(",")), []byte("]"))
}
