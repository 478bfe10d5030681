package machine

import (
	"strconv"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// NoticeType is a kind of event that people can be notified of.
type NoticeType string

// The types of Notice.
const (
	NoticeQuestion  NoticeType = "question"
	NoticeFailed    NoticeType = "failed"
	NoticeBudget    NoticeType = "budget"
	NoticeCompleted NoticeType = "completed"
)

// Notice is an event that people can be notified of. One about a tick or a delivery has no Run.
type Notice struct {
	Type NoticeType `json:"type"`
	// Key is the same whenever this event is reported, and no other's.
	Key      string       `json:"key"`
	Run      string       `json:"run,omitempty"`
	Workflow string       `json:"workflow"`
	Title    string       `json:"title,omitempty"`
	Trigger  wire.Trigger `json:"trigger,omitzero"`

	Request string `json:"request,omitempty"`
	// Prompt is a JSON string.
	Prompt    wire.Value     `json:"prompt,omitzero"`
	Approvers wire.Approvers `json:"approvers,omitempty"`
	Error     string         `json:"error,omitempty"`
}

// Noticed holds the end and the spent budget that were last reported.
type Noticed struct {
	Ended     time.Time `json:"ended,omitzero"`
	BudgetUSD *float64  `json:"budget_usd,omitempty"`
}

// maxNotices bounds the questions in one call of Notices.
const maxNotices = 20

// Notices returns events that it has not returned before. A question that closes before it is asked for is left out.
func (m *Machine) Notices() (notices []Notice) {
	if m.Format < 3 {
		return nil
	}
	add := func(n Notice) {
		n.Run, n.Workflow, n.Title, n.Trigger = m.ID, m.Graph.Name, m.Title, m.Trigger
		notices = append(notices, n)
	}
	// An id can be used again once its run is deleted.
	key := func(event string) string {
		return m.ID + " " + strconv.FormatInt(m.Created.UnixNano(), 10) + " " + event
	}

	first := len(m.Requests) // they are in order, and noticed in order
	for first > 0 && !m.Requests[first-1].Noticed {
		first--
	}
	for _, r := range m.Requests[first:min(len(m.Requests), first+maxNotices)] {
		r.Noticed = true
		add(Notice{Type: NoticeQuestion, Key: r.ID, Request: r.ID, Prompt: r.Prompt, Approvers: r.Approvers})
	}
	if last := m.Noticed.BudgetUSD; m.OverBudget() && (last == nil || *last != *m.BudgetUSD) && m.Status() == Paused {
		m.Noticed.BudgetUSD = new(*m.BudgetUSD)
		budget := strconv.FormatFloat(*m.BudgetUSD, 'f', -1, 64)
		add(Notice{Type: NoticeBudget, Key: key("budget " + budget), Error: "it has spent its budget of $" + budget + ", and is paused until that is raised"})
	}
	if !m.Ended.IsZero() && !m.Ended.Equal(m.Noticed.Ended) {
		m.Noticed.Ended = m.Ended
		switch ended := key("end " + strconv.FormatInt(m.Ended.UnixNano(), 10)); m.Status() {
		case Completed:
			add(Notice{Type: NoticeCompleted, Key: ended})
		case Failed:
			add(Notice{Type: NoticeFailed, Key: ended, Error: m.failure().Message})
		}
	}
	return notices
}
