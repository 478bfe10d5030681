package machine

import (
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Permit opens a running job's permission request, or with a nil q withdraws it.
func (m *Machine) Permit(key, nonce, host string, q *wire.Question, now time.Time) {
	a := m.jobActivity(key)
	if a == nil || a.cancelled {
		return
	}
	// A withdrawal may come late, from a host that has lost the job to another.
	if q != nil || m.Format < 3 {
		a.session.Host = host
	}
	id := m.requestID(nonce)
	_, answered := a.session.Permits[id]
	if q == nil {
		m.withdrawRequests(func(r *Request) bool { return r.ID == id }, now)
	} else if !answered && m.Request(id) == nil {
		m.openRequest(a.task, key, nonce, *q, now)
	}
	m.reviewPermits(a.task, a.session)
}

// PermitReply returns the answer to a running job's permission request, or nil if it has none yet.
func (m *Machine) PermitReply(nonce string) *wire.Reply {
	for _, a := range m.activities {
		if a.session == nil {
			continue
		}
		if reply, ok := a.session.Permits[m.requestID(nonce)]; ok {
			return &reply
		}
	}
	return nil
}

func (m *Machine) reviewPermits(t *Task, s *Session) {
	s.Status = SessionRunning
	if slices.ContainsFunc(m.Requests, func(r *Request) bool { return r.Session == s.Key }) {
		s.Status = SessionWaiting
	}
	m.reviewSessions(t)
}

func (m *Machine) answerPermission(t *Task, s *Session, r *Request, reply wire.Reply) {
	if s.Permits == nil {
		s.Permits = map[string]wire.Reply{}
	}
	s.Permits[r.ID] = reply
	m.plan.Permissions = append(m.plan.Permissions, Permission{Host: s.Host, Nonce: strings.TrimPrefix(r.ID, m.requestID("")), Reply: reply})
	m.reviewPermits(t, s)
}

// Permission is the answer to a running job's permission request.
type Permission struct {
	// Host and Nonce are those that were given to Permit.
	Host  string     `json:"host"`
	Nonce string     `json:"nonce"`
	Reply wire.Reply `json:"reply"`
}
