package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// keepAlive is how long a stream stays silent, which proxies take for dead.
	keepAlive = 15 * time.Second
	// writeTimeout is how long a reader may leave a write unread before it is dropped.
	writeTimeout = time.Minute
)

// frames is a batch of server-sent events.
type frames struct{ bytes.Buffer }

// add takes data that holds no line break, as compact JSON does not.
func (f *frames) add(id, name string, data []byte) {
	if id != "" {
		f.WriteString("id: " + id + "\n")
	}
	if name != "" {
		f.WriteString("event: " + name + "\ndata: ")
		f.Write(data)
		f.WriteByte('\n')
	}
	f.WriteByte('\n')
}

func (f *frames) addJSON(id, name string, value any) error {
	data, err := schema.Encode(value)
	if err == nil {
		f.add(id, name, data)
	}
	return err
}

func lastSeen(c echo.Context) string {
	return cmp.Or(c.Request().Header.Get("Last-Event-ID"), c.QueryParam("after"))
}

// sendEvents sends what fill adds until it fails, the reader leaves or the host stops. The
// stream opens with position, so that a reader who is cut off before any event misses none.
func (s *server) sendEvents(c echo.Context, position string, fill func(context.Context, *frames) error) error {
	ctx, cancel := s.untilStopping(c.Request().Context())
	defer cancel()
	w := c.Response()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	control := http.NewResponseController(w.Writer)
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // for the connection's next request, if it has one

	var batch frames
	batch.WriteString("retry: 1000\n")
	batch.add(position, "", nil)
	for ended := false; ctx.Err() == nil; {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has one
		if _, err := batch.WriteTo(w); err != nil || control.Flush() != nil || ended {
			break
		}
		turn, stop := context.WithTimeout(ctx, keepAlive)
		switch err := fill(turn, &batch); {
		case err == nil:
		case turn.Err() != nil:
			batch.WriteString(": alive\n\n")
		case errors.Is(err, io.EOF):
			ended = true
			batch.add("", view.StreamEnd, []byte("{}"))
		default:
			ended = true
			_ = batch.addJSON("", view.StreamError, s.Runs.Explain(err)) // an Error encodes
		}
		stop()
	}
	return nil
}

func (s *server) events(c echo.Context) error {
	run := c.QueryParam("run")
	sub := s.Events.Subscribe(lastSeen(c))
	defer sub.Close()
	return s.sendEvents(c, sub.Position(), func(ctx context.Context, batch *frames) error {
		for ctx.Err() == nil {
			e, err := sub.Next(ctx)
			if err != nil {
				return err
			}
			if run == "" || e.RunID == run || e.Type == view.EventResync {
				return batch.addJSON(e.ID, string(e.Type), e)
			}
		}
		return ctx.Err()
	})
}

func (s *server) transcript(ec echo.Context) error {
	c := call{ec}
	follow, err := c.flag("follow", true)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx(), callTimeout)
	defer cancel()
	t, err := s.Runs.Transcript(ctx, c.path("id"), c.path("task"), lastSeen(c), follow)
	if err != nil {
		return err
	}
	return s.sendEvents(c, "", func(ctx context.Context, batch *frames) error {
		lines, err := t.Next(ctx)
		for _, line := range lines {
			var chunk view.Chunk
			if err := json.Unmarshal(line.Data, &chunk); err != nil {
				return err
			}
			_ = batch.addJSON(line.Cursor, view.StreamChunk, chunk) // what was decoded encodes
		}
		return err
	})
}
