// Package link is the protocol between a host and a flow program: calls in both
// directions over a pair of pipes, any number at once, each with cancellation.
// Flow programs link it, so it adds no dependency to theirs.
package link

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// ErrClosed is wrapped by the error of a call whose connection ended before the reply came.
var ErrClosed = errors.New("the connection ended")

// cancelGrace is how long a cancelled call waits for the other side to return.
const cancelGrace = 5 * time.Second

// Handler serves a method. Its ctx ends when the caller's does, or the connection.
type Handler func(ctx context.Context, arg json.RawMessage) (result any, err error)

// Method names a call and fixes the types of its argument and result.
type Method[Arg, Result any] string

// Handlers maps the names of methods to what serves them.
type Handlers map[string]Handler

// Handle makes f serve m.
func (m Method[Arg, Result]) Handle(handlers Handlers, f func(context.Context, Arg) (Result, error)) {
	handlers[string(m)] = func(ctx context.Context, raw json.RawMessage) (any, error) {
		var arg Arg
		if err := json.Unmarshal(raw, &arg); err != nil {
			return nil, fmt.Errorf("reading the argument of %s: %w", m, err)
		}
		return f(ctx, arg)
	}
}

// Call invokes m on the other side. When ctx ends, so does the handler's, and
// Call gives the handler a few seconds to return: a result that was already on
// its way is not lost, and the caller knows that the work has stopped.
func (m Method[Arg, Result]) Call(ctx context.Context, c *Conn, arg Arg) (result Result, err error) {
	body, err := encode(arg)
	if err != nil {
		return result, fmt.Errorf("encoding the argument of %s: %w", m, err)
	}
	reply, err := c.call(ctx, string(m), body)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(reply, &result); err != nil {
		return result, fmt.Errorf("reading the result of %s: %w", m, err)
	}
	return result, nil
}

// Conn is one end of a link.
type Conn struct {
	ctx context.Context // ends with the connection
	end context.CancelCauseFunc
	out chan frame

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan frame         // this side's calls
	serving map[uint64]context.CancelFunc // the other side's
}

// NewConn returns a connection that carries nothing until Run is called.
func NewConn() *Conn {
	c := &Conn{out: make(chan frame), waiting: map[uint64]chan frame{}, serving: map[uint64]context.CancelFunc{}}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// Run carries calls and replies until r ends. Each call is served on a goroutine of its own.
func (c *Conn) Run(r io.Reader, w io.Writer, handlers Handlers) {
	go c.write(w)
	in := bufio.NewReaderSize(r, 64<<10)
	for {
		f, err := readFrame(in)
		if err != nil {
			c.end(fmt.Errorf("%w: %w", ErrClosed, err))
			return
		}
		c.receive(f, handlers)
	}
}

func (c *Conn) write(w io.Writer) {
	out := bufio.NewWriterSize(w, 64<<10)
	for {
		select {
		case f := <-c.out:
			if err := writeFrame(out, f); err != nil {
				c.end(fmt.Errorf("%w: %w", ErrClosed, err))
			}
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Conn) receive(f frame, handlers Handlers) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch f.Kind {
	case kindCall:
		ctx, cancel := context.WithCancel(c.ctx)
		c.serving[f.ID] = cancel
		go c.serve(ctx, f, handlers[f.Method])
	case kindCancel:
		if cancel := c.serving[f.ID]; cancel != nil {
			cancel()
		}
	case kindReply, kindError:
		if reply := c.waiting[f.ID]; reply != nil {
			delete(c.waiting, f.ID)
			reply <- f
		}
	}
}

func (c *Conn) serve(ctx context.Context, call frame, handler Handler) {
	reply := frame{header: header{Kind: kindReply, ID: call.ID}}
	var result any
	var err error
	if handler == nil {
		err = fmt.Errorf("the other side has no method %s: %s", call.Method, Rebuild)
	} else if result, err = handler(ctx, call.body); err == nil {
		reply.body, err = encode(result)
	}
	if err != nil {
		reply.Kind, reply.body = kindError, []byte(err.Error())
	}
	c.mu.Lock()
	c.serving[call.ID]()
	delete(c.serving, call.ID)
	c.mu.Unlock()
	_ = c.send(c.ctx, reply) // fails only when nobody is left to tell
}

func (c *Conn) send(ctx context.Context, f frame) error {
	select {
	case c.out <- f:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

func (c *Conn) call(ctx context.Context, method string, body []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	replies := make(chan frame, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = replies
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.waiting, id)
		c.mu.Unlock()
	}()

	if err := c.send(ctx, frame{header{Kind: kindCall, ID: id, Method: method}, body}); err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	cancelled := ctx.Done()
	var abandoned <-chan time.Time
	for {
		select {
		case reply := <-replies:
			return reply.result(ctx)
		case <-cancelled:
			cancelled, abandoned = nil, time.After(cancelGrace)
			go c.send(c.ctx, frame{header: header{Kind: kindCancel, ID: id}}) //nolint:errcheck // an ended connection cancels every call
		case <-abandoned:
			return nil, ctx.Err()
		case <-c.ctx.Done():
			select {
			case reply := <-replies: // it came just before the connection ended
				return reply.result(ctx)
			default:
				return nil, context.Cause(c.ctx)
			}
		}
	}
}

func (f frame) result(ctx context.Context) ([]byte, error) {
	switch {
	case f.Kind == kindReply:
		return f.body, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, errors.New(string(f.body))
}
