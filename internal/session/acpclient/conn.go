// Package acpclient is the client's end of an ACP connection to a subprocess.
//
// It uses the ACP library's types but not its transport, which hangs up on a
// line over 10 MiB or a backlog of 1,024 updates. Here an update is handled
// before the next line is read, so a slow handler slows the agent down.
package acpclient

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/coder/acp-go-sdk"
)

// MaxLine is the size of the largest message that an agent may send.
const MaxLine = 128 << 20

// ErrLineTooLong ends a connection whose agent sent more than MaxLine at once.
var ErrLineTooLong = fmt.Errorf("the agent sent a message of more than %d MiB", MaxLine>>20)

// ErrDamaged ends a connection on which a message could not be read, since a call might wait for it for ever.
var ErrDamaged = errors.New("a message from the agent is damaged, perhaps by other output in the middle of it")

// ErrClosed is the error of a call whose agent has gone.
var ErrClosed = errors.New("the agent closed the connection")

// Handler takes what an agent sends. Its methods are called one at a time, in the order of arrival.
type Handler interface {
	Update(n acp.SessionNotification)
	// Permission must not block. It calls answer once, from any goroutine but its own.
	Permission(req acp.RequestPermissionRequest, answer func(acp.RequestPermissionOutcome))
	// Extension is given a notification that is not part of ACP.
	Extension(method string, params json.RawMessage)
	// InvalidLine is given a line, or the part of one, that is not ACP.
	InvalidLine(line []byte)
}

type message struct {
	JSONRPC string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id,omitempty"`
	Method  string            `json:"method,omitempty"`
	Params  json.RawMessage   `json:"params,omitempty"`
	Result  json.RawMessage   `json:"result,omitempty"`
	Error   *acp.RequestError `json:"error,omitempty"`
}

type conn struct {
	handler Handler
	closed  chan struct{}
	cause   error // set before closed is

	out io.Writer

	mu sync.Mutex
	// written is closed once the last message has been; nil before the first.
	written chan struct{}
	lastID  int
	pending map[string]chan message
}

func (c *conn) read(in io.Reader) {
	defer close(c.closed)
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), MaxLine)
	lines.Split(splitLines())
	for lines.Scan() {
		var m message
		if line := lines.Bytes(); json.Unmarshal(line, &m) != nil {
			if c.cause = c.salvage(line); c.cause != nil {
				return
			}
		} else if !c.receive(m) {
			c.handler.InvalidLine(line)
		}
	}
	c.cause = ErrClosed
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		c.cause = ErrLineTooLong
	}
}

// splitLines is bufio.ScanLines, except that it does not search a long line
// from its start again after each read from the pipe.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if n, _, _ := bufio.ScanLines(data[searched:], false); n == 0 && !atEOF {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// receive reports whether it understood m.
func (c *conn) receive(m message) bool {
	switch {
	case m.Method == "":
		c.mu.Lock()
		defer c.mu.Unlock()
		if reply, ok := c.pending[string(m.ID)]; ok {
			delete(c.pending, string(m.ID))
			reply <- m
		}
		return m.ID != nil
	case m.Method == acp.ClientMethodSessionUpdate:
		var n acp.SessionNotification
		if json.Unmarshal(m.Params, &n) != nil {
			return false
		}
		c.handler.Update(n)
	case m.ID == nil:
		c.handler.Extension(m.Method, m.Params)
	case m.Method == acp.ClientMethodSessionRequestPermission:
		var req acp.RequestPermissionRequest
		if err := json.Unmarshal(m.Params, &req); err != nil {
			c.write(message{ID: m.ID, Error: acp.NewInvalidParams(err.Error())})
			return false
		}
		c.handler.Permission(req, func(o acp.RequestPermissionOutcome) {
			result, _ := json.Marshal(acp.RequestPermissionResponse{Outcome: o}) // plain data
			c.write(message{ID: m.ID, Result: result})
		})
	default:
		c.write(message{ID: m.ID, Error: acp.NewMethodNotFound(m.Method)})
	}
	return true
}

// write keeps messages in order, and does not wait for the agent to read. If the agent has gone, the reader reports it.
func (c *conn) write(m message) {
	m.JSONRPC = "2.0"
	c.mu.Lock()
	defer c.mu.Unlock()
	before, written := c.written, make(chan struct{})
	c.written = written
	go func() {
		defer close(written)
		if before != nil {
			<-before
		}
		_ = json.NewEncoder(c.out).Encode(m) //nolint:errchkjson // its raw parts were encoded or read here
	}()
}

// Call makes a request and decodes its result into result, unless that is nil.
// The agent's own error is an *acp.RequestError. By the time Call returns, the
// handler has had every update that came before the response.
func (c *conn) Call(ctx context.Context, method string, params, result any) error {
	raw, err := json.Marshal(params)
	if err != nil {
		return err
	}
	reply := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	id := strconv.Itoa(c.lastID)
	c.pending[id] = reply
	c.mu.Unlock()
	c.write(message{ID: json.RawMessage(id), Method: method, Params: raw})

	var m message
	select {
	case m = <-reply:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.closed:
		if len(reply) == 0 {
			return c.cause
		}
		m = <-reply
	}
	if m.Error != nil {
		return m.Error
	}
	if result == nil || m.Result == nil {
		return nil
	}
	if err := json.Unmarshal(m.Result, result); err != nil {
		return fmt.Errorf("the agent's answer to %s does not follow the Agent Client Protocol: %w", method, err)
	}
	return nil
}

// Cancel asks the agent to end its turn, and does not wait.
func (c *conn) Cancel(session acp.SessionId) {
	params, _ := json.Marshal(acp.CancelNotification{SessionId: session}) //nolint:errchkjson // it has no _meta
	c.write(message{Method: acp.AgentMethodSessionCancel, Params: params})
}
