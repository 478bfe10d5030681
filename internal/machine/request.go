package machine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Request is a question, which is open unless an Entry holds it.
type Request struct {
	wire.Question
	// ID is the run's id, a dot and a nonce. RunOfRequest reads it.
	ID   string `json:"id"`
	Task int    `json:"task"`
	Node string `json:"node"`
	// Session is the key of the session that asks, if one does.
	Session  string    `json:"session,omitempty"`
	Created  time.Time `json:"created"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Review is the task whose changes to files the question follows, or wholeRun.
	Review int `json:"review,omitempty"`
	// Noticed says that Notices has reported it.
	Noticed bool `json:"noticed,omitempty"`
}

func (m *Machine) requestID(nonce string) string { return m.ID + "." + nonce }

func (m *Machine) openRequest(t *Task, session, nonce string, q wire.Question, now time.Time) {
	r := &Request{Question: q, ID: m.requestID(nonce), Task: t.N, Node: t.Node, Session: session, Created: now, Review: t.lastChange()}
	if q.Within > 0 {
		r.Deadline = now.Add(q.Within)
	}
	m.Requests = append(m.Requests, r)
}

// closeRequests gives each request that matches an entry like how, and returns them.
func (m *Machine) closeRequests(match func(*Request) bool, how Entry, now time.Time) (closed []*Request) {
	m.Requests = slices.DeleteFunc(m.Requests, func(r *Request) bool {
		if !match(r) {
			return false
		}
		closed = append(closed, r)
		return true
	})
	for _, r := range closed {
		m.endRequestSpan(r, how.Closure)
		e := how
		e.Request = new(*r)
		e.Request.Shape = nil // only an answer needs it
		m.enter(&e, r.Task, now)
	}
	return closed
}

func (m *Machine) withdrawRequests(match func(*Request) bool, now time.Time) {
	m.closeRequests(match, Entry{Closure: wire.Withdrawn}, now)
}

// Request returns the open request with this id, or nil.
func (m *Machine) Request(id string) *Request {
	if i := slices.IndexFunc(m.Requests, func(r *Request) bool { return r.ID == id }); i >= 0 {
		return m.Requests[i]
	}
	return nil
}

// Turn orders the requests of one run.
type Turn struct {
	At   int64  `json:"t"`
	Task int    `json:"n"`
	ID   string `json:"id"`
}

// Turn returns the request's place in that order.
func (r *Request) Turn() Turn { return Turn{r.Created.UnixNano(), r.Task, r.ID} }

func (t Turn) compare(o Turn) int {
	return cmp.Or(cmp.Compare(t.At, o.At), t.Task-o.Task, strings.Compare(t.ID, o.ID))
}

// RequestQuery chooses among open requests. A zero field does not narrow them.
type RequestQuery struct {
	ID    string `json:"id,omitempty"`
	After Turn   `json:"after,omitzero"`
	Limit int    `json:"limit,omitempty"`
}

// Select returns the requests that q chooses, in turn.
func (q RequestQuery) Select(open []*Request) []*Request {
	chosen := slices.DeleteFunc(append([]*Request{}, open...), func(r *Request) bool {
		return (q.ID != "" && r.ID != q.ID) || r.Turn().compare(q.After) <= 0
	})
	slices.SortFunc(chosen, func(a, b *Request) int { return a.Turn().compare(b.Turn()) })
	return chosen[:min(len(chosen), cmp.Or(q.Limit, len(chosen)))]
}

// Answer closes a request with a person's reply. One that does not fit, or is not an approver's, leaves the request open.
func (m *Machine) Answer(a Answer, now time.Time) Receipt {
	if r, ok := m.Receipt(a.Nonce); ok {
		return r
	}
	r := m.Request(a.Request)
	switch {
	case r == nil:
		return m.keepReceipt(a.Nonce, refuse(Conflict, "request %s is not open: it has been answered, has run out of time, or was withdrawn", a.Request))
	case !r.Approvers.Admit(a.By):
		return m.keepReceipt(a.Nonce, r.RefuseAnswerer(a.By))
	case a.Problem != "":
		return m.keepReceipt(a.Nonce, refuse(Invalid, "the answer does not fit: %s", a.Problem))
	}
	m.closeRequests(func(o *Request) bool { return o == r }, Entry{Closure: wire.Answered, By: a.By, Value: a.Value}, now)
	m.reply(r, a.Value, a.By)
	return m.keepReceipt(a.Nonce, Receipt{})
}

// RefuseAnswerer is the receipt for an answer from someone who is not an approver.
func (r *Request) RefuseAnswerer(name string) Receipt {
	return refuse(Forbidden, "only %s may answer request %s, and you are %s; it is still open", r.Approvers, r.ID, name)
}

func (m *Machine) expireRequests(now time.Time) {
	over := func(r *Request) bool { return !r.Deadline.IsZero() && m.reached(r.Deadline, now) }
	for _, r := range m.closeRequests(over, Entry{Closure: wire.TimedOut}, now) {
		m.reply(r, wire.Value{}, "")
	}
}

// reply hands a value, zero if the time ran out, to whoever made a request that has been closed.
func (m *Machine) reply(r *Request, value wire.Value, by string) {
	t := m.task(r.Task)
	t.Wait.effect().answer(m, t, r, value, by)
}
