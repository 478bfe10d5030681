package protocol

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/trellis-flow/trellis/internal/schema"
)

// Converter is Temporal's JSON encoding, except that it leaves <, > and & as they
// are, so that a value has the same bytes inline as in the blob store.
func Converter() converter.DataConverter {
	return converter.NewCompositeDataConverter(converter.NewNilPayloadConverter(), verbatim{converter.NewJSONPayloadConverter()})
}

type verbatim struct{ converter.PayloadConverter }

func (c verbatim) ToPayload(value any) (*commonpb.Payload, error) {
	data, err := schema.Encode(value)
	if err != nil {
		return nil, err
	}
	return &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(c.Encoding())}, Data: data}, nil
}
