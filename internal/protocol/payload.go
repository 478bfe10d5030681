package protocol

import "go.temporal.io/sdk/converter"

// PayloadLimit is the size in bytes past which a payload is kept in the blob store.
const PayloadLimit = 12 << 10

// Window is the number of activities that a run may have pending. With
// PayloadLimit it keeps a workflow task under Temporal's 4 MB for a request.
const Window = 256

// InlineMark ends the JSON of a payload that is to stay out of the blob store if Temporal can take it.
// With a mark in its metadata instead, Temporal's CLI would print the payload as base64.
const InlineMark = "\n"

// Inline encodes v with InlineMark.
func Inline(v any) (converter.RawValue, error) {
	payload, err := Converter().ToPayload(v)
	if err != nil {
		return converter.RawValue{}, err
	}
	payload.Data = append(payload.Data, InlineMark...)
	return converter.NewRawValue(payload), nil
}
