package apiclient

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/trellis-flow/trellis/internal/view"
)

// Stream reads a server's events. It does not reconnect: open another after LastID.
type Stream[T any] struct {
	// LastID is the position after the value that Next last returned.
	LastID string

	body  io.Closer
	lines *bufio.Reader
	lost  func(error) error
}

// Events streams changes, to one run or to everything if run is empty. It starts
// after the event whose id is after, or else from the moment at which it returns.
func (c *Client) Events(ctx context.Context, run, after string) (*Stream[view.Event], error) {
	return open[view.Event](ctx, c, "/events"+query(view.Page{}, "run", run, "after", after), after)
}

// Transcript streams a task's transcript after a position ("" is the start). It
// ends with what is stored or, with follow, once the task has ended.
func (c *Client) Transcript(ctx context.Context, id, task, after string, follow bool) (*Stream[view.Chunk], error) {
	q := query(view.Page{}, "after", after, "follow", strconv.FormatBool(follow))
	return open[view.Chunk](ctx, c, path("runs", id, "tasks", task, "stream")+q, after)
}

func open[T any](ctx context.Context, c *Client, target, after string) (*Stream[T], error) {
	resp, err := c.send(ctx, http.MethodGet, target, nil) //nolint:bodyclose // Close does
	if err != nil {
		return nil, err
	}
	lost := func(err error) error { return c.lost(ctx, err) }
	return &Stream[T]{LastID: after, body: resp.Body, lines: bufio.NewReader(resp.Body), lost: lost}, nil
}

// Next waits for a value. It returns io.EOF at a transcript's end, and ErrUnreachable if the stream is cut.
func (s *Stream[T]) Next() (T, error) {
	var value T
	var name string
	var data []byte
	id := s.LastID
	for {
		line, err := s.lines.ReadBytes('\n')
		if err != nil {
			return value, s.lost(io.ErrUnexpectedEOF)
		}
		field, rest, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(": "))
		switch {
		case string(field) == "id":
			id = string(rest)
		case string(field) == "event":
			name = string(rest)
		case string(field) == "data":
			data = rest
		case len(line) > 1: // a comment, or a field for browsers
		case name == view.StreamEnd:
			return value, io.EOF
		case name == view.StreamError:
			failure := new(view.Error)
			if err := json.Unmarshal(data, failure); err != nil {
				return value, err
			}
			failure.Status = failure.Code.Status()
			return value, failure
		case data == nil:
			s.LastID = id
		default:
			s.LastID = id
			err := json.Unmarshal(data, &value)
			return value, err
		}
	}
}

// Close ends the stream.
func (s *Stream[T]) Close() error { return s.body.Close() }
