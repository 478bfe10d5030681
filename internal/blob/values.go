package blob

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Values keeps a run's values and work log in a Store. It implements wire.Services.
type Values struct {
	Store
	// Secrets are masked in the work log, but not in values.
	Secrets *secret.Set
}

// Secret implements wire.Services.
func (s Values) Secret(_ context.Context, name string) (string, error) { return s.Secrets.Value(name) }

// Save returns raw as a Value: inline if it is small, and otherwise a reference.
func (s Values) Save(ctx context.Context, run string, raw json.RawMessage) (wire.Value, error) {
	v := wire.Inline(raw)
	err := s.Shrink(ctx, run, wire.InlineLimit, &v)
	return v, err
}

// Shrink turns inline values into references until those left hold at most
// budget bytes. A large value gets a blob of its own, so that it is stored once
// however often it is passed on; small ones share a blob.
func (s Values) Shrink(ctx context.Context, run string, budget int, values ...*wire.Value) error {
	var small []*wire.Value
	total := 0
	for _, v := range values {
		switch {
		case len(v.JSON) > wire.InlineLimit:
			if err := s.pack(ctx, run, v); err != nil {
				return err
			}
		case len(v.JSON) > min(budget, referenceSize):
			small = append(small, v)
			total += len(v.JSON)
		}
	}
	if total <= budget {
		return nil
	}
	return s.pack(ctx, run, small...)
}

// referenceSize is about the size of a reference in JSON: a smaller value gains nothing by becoming one.
const referenceSize = 128

func (s Values) pack(ctx context.Context, run string, values ...*wire.Value) error {
	var data []byte
	for _, v := range values {
		data = append(data, v.JSON...)
	}
	hash, err := s.Put(ctx, run, data)
	if err != nil {
		return err
	}
	var offset int64
	for _, v := range values {
		*v = wire.Value{Blob: hash, Offset: offset, Size: int64(len(v.JSON))}
		offset += v.Size
	}
	return nil
}

// Load returns the JSON that v stands for; nil for the zero Value.
func (s Values) Load(ctx context.Context, run string, v wire.Value) (json.RawMessage, error) {
	if v.Blob == "" {
		return v.JSON, nil
	}
	return s.Get(ctx, cmp.Or(v.Run, run), v.Blob, v.Offset, v.Size)
}

// Expand turns references into inline values.
func (s Values) Expand(ctx context.Context, run string, values ...*wire.Value) error {
	for _, v := range values {
		raw, err := s.Load(ctx, run, *v)
		if err != nil {
			return err
		}
		*v = wire.Inline(raw)
	}
	return nil
}

// Log appends to a run's work log.
func (s Values) Log(ctx context.Context, run string, entry wire.LogEntry) error {
	entry.Text = s.Secrets.Mask(entry.Text)
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return s.Append(ctx, run, wire.LogStream, line)
}
