package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

// add appends an event. Its data is compact JSON, which holds no line break.
func (f *frames) add(id, name string, value any) {
	if id != "" {
		f.WriteString("id: " + id + "\n")
	}
	if name != "" {
		data, _ := schema.Encode(value) // Every type of package view encodes.
		fmt.Fprintf(f, "event: %s\ndata: %s\n", name, data)
	}
	f.WriteByte('\n')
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
			batch.add("", view.StreamEnd, struct{}{})
		default:
			ended = true
			batch.add("", view.StreamError, s.Runs.Explain(err))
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
			if run == "" || e.Concerns(run) || e.Type == view.EventResync {
				batch.add(e.ID, string(e.Type), e)
				return nil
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
			batch.add(line.Cursor, view.StreamChunk, chunk)
		}
		return err
	})
}
