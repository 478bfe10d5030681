package link

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/trellis-flow/trellis/internal/schema"
)

// maxBody bounds one argument or result.
const maxBody = 1 << 30

const (
	kindCall   = "call"
	kindCancel = "cancel"
	kindReply  = "reply"
	kindError  = "error" // the body is the error's text
)

// A frame is a header, as one line of JSON, and then Size bytes of body. Every
// version of the protocol keeps this form, so that any two can exchange a Hello.
type frame struct {
	header
	body []byte
}

type header struct {
	Kind   string `json:"kind"`
	ID     uint64 `json:"id"`
	Method string `json:"method,omitempty"`
	Size   uint64 `json:"size,omitempty"`
}

func writeFrame(w *bufio.Writer, f frame) error {
	f.Size = uint64(len(f.body))
	if err := json.NewEncoder(w).Encode(f.header); err != nil {
		return err
	}
	if _, err := w.Write(f.body); err != nil {
		return err
	}
	return w.Flush()
}

func readFrame(r *bufio.Reader) (f frame, err error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return f, err
	}
	if err := json.Unmarshal(line, &f.header); err != nil {
		return f, fmt.Errorf("unreadable frame: %w", err)
	}
	if f.Size > maxBody {
		return f, fmt.Errorf("a frame of %d bytes is over the limit of %d", f.Size, maxBody)
	}
	f.body = make([]byte, f.Size)
	_, err = io.ReadFull(r, f.body)
	return f, err
}

// encode leaves raw JSON as it is spelt, so that a value has one hash on both sides of a link.
func encode(v any) ([]byte, error) {
	body, err := schema.Encode(v)
	if len(body) > maxBody {
		return nil, fmt.Errorf("%d bytes are over the limit of %d for one message", len(body), maxBody)
	}
	return body, err
}
