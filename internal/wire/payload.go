package wire

import "encoding/json"

// Typing says how a payload was written. It is empty if that is not known.
type Typing string

// The ways in which a payload is written.
const (
	// Typed is as the type that its node took then. If a field of it is unknown now, the type has changed.
	Typed Typing = "typed"
	// Loose is as another type, of which its node may take only a part.
	Loose Typing = "loose"
)

// Payload is what a body is called with: a value, arrivals or neither. All of it is inline.
type Payload struct {
	JSON     json.RawMessage `json:"json,omitempty"`
	Typing   Typing          `json:"typing,omitempty"`
	Arrivals []Arrival       `json:"arrivals,omitempty"`
}

// Delivery is a payload that an operator means to send to a node.
type Delivery struct {
	Node    string  `json:"node"`
	Payload Payload `json:"payload"`
}
