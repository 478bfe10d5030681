package blob

import (
	"context"
	"encoding/json"
	"fmt"
)

// AppendJSON adds a line to a stream for each value.
func AppendJSON[T any](ctx context.Context, s Store, run, stream string, values ...T) (err error) {
	lines := make([][]byte, len(values))
	for i, v := range values {
		if lines[i], err = json.Marshal(v); err != nil {
			return err
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return s.Append(ctx, run, stream, lines...)
}

// ReadJSON returns every line of a stream that AppendJSON has written.
func ReadJSON[T any](ctx context.Context, s Store, run, stream string) (values []T, _ error) {
	for cursor := ""; ; {
		lines, err := s.Read(ctx, run, stream, cursor, 1000)
		if err != nil || len(lines) == 0 {
			return values, err
		}
		for _, line := range lines {
			var v T
			if err := json.Unmarshal(line.Data, &v); err != nil {
				return nil, fmt.Errorf("reading the stream %s of run %s: %w", stream, run, err)
			}
			values, cursor = append(values, v), line.Cursor
		}
	}
}
