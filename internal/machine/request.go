package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

func (m *Machine) requestID(nonce string) string { return m.ID + "." + nonce }

func (m *Machine) openRequest(t *Task, session, nonce string, q wire.Question, now time.Time) {
	r := &Request{Question: q, ID: m.requestID(nonce), Task: t.N, Node: t.Node, Session: session, Created: now}
	if q.Within > 0 {
		r.Deadline = now.Add(q.Within)
	}
	m.Requests = append(m.Requests, r)
}

func (m *Machine) closeRequests(match func(*Request) bool) {
	m.Requests = slices.DeleteFunc(m.Requests, match)
}

// Request returns the open request with this id, or nil.
func (m *Machine) Request(id string) *Request {
	if i := slices.IndexFunc(m.Requests, func(r *Request) bool { return r.ID == id }); i >= 0 {
		return m.Requests[i]
	}
	return nil
}

// Answer closes a request with a person's reply. One that does not fit leaves the request open.
func (m *Machine) Answer(a Answer) Receipt {
	if r, ok := m.Receipt(a.Nonce); ok {
		return r
	}
	r := m.Request(a.Request)
	switch {
	case r == nil:
		return m.file(a.Nonce, refuse(Conflict, "request %s is not open: it has been answered, has run out of time, or was withdrawn", a.Request))
	case a.Misfit != "":
		return m.file(a.Nonce, refuse(Invalid, "the answer does not fit: %s", a.Misfit))
	}
	m.reply(r, a.Value)
	return m.file(a.Nonce, Receipt{})
}

func (m *Machine) expireRequests(now time.Time) {
	for _, r := range slices.Clone(m.Requests) {
		if !r.Deadline.IsZero() && m.reached(r.Deadline, now) {
			m.reply(r, wire.Value{})
		}
	}
}

// reply hands a value, zero if the time ran out, to whoever asked.
func (m *Machine) reply(r *Request, value wire.Value) {
	m.closeRequests(func(o *Request) bool { return o == r })
	t := m.task(r.Task)
	switch {
	case r.Session != "":
		m.replyToSession(t, r, wire.Reply{Value: value})
	case value.IsZero():
		m.record(t, nil)
	default:
		m.record(t, []wire.Value{value})
	}
}
