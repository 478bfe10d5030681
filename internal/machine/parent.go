package machine

import (
	"cmp"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Parent is what a child knows of the run that called it.
type Parent struct {
	Caller
	// Place is as in Child.
	Place string `json:"place"`
	// Span is that of the first call, under which the run is traced.
	Span wire.SpanRef `json:"span,omitzero"`
	Orders
	// Stopped says that it was the parent that cancelled the run, so that its next call goes on with it.
	Stopped bool `json:"stopped,omitempty"`
	// Resumed says that it was the parent that last reopened the run.
	Resumed bool `json:"resumed,omitempty"`
	// Reported is a digest of the last Report.
	Reported string `json:"reported,omitempty"`
}

// Report is a child's state, as far as it concerns its parent.
type Report struct {
	Run    string `json:"run"`
	Place  string `json:"place"`
	Orders Orders `json:"orders"`
	// Resumed is as in Parent.
	Resumed bool `json:"resumed,omitempty"`
	// Status is Running, Waiting, or how the run has ended once nothing is left of its work.
	Status   RunStatus `json:"status"`
	Spend    Spend     `json:"spend,omitzero"`
	Requests int       `json:"requests,omitempty"`
	// Code and Message are set if the run has ended without an Output.
	Code    string       `json:"code,omitempty"`
	Message string       `json:"message,omitempty"`
	Output  []wire.Value `json:"output,omitempty"`
	// Setup says that it has failed for an agent's set-up.
	Setup bool `json:"setup,omitempty"`
	// Change is that of a run that has ended, and Workspace then the run's.
	Change    *wire.Change `json:"change,omitempty"`
	Workspace string       `json:"workspace,omitempty"`
}

// inherited returns the orders that the run has from its parent; none if it is a root.
func (m *Machine) inherited() Orders {
	if m.Parent == nil {
		return Orders{}
	}
	return m.Parent.Orders
}

func (m *Machine) ancestors() []string {
	if m.Parent == nil {
		return nil
	}
	return m.Parent.Ancestors
}

// Obey takes the parent's newest orders. c brings the host's graph and limits, in case the run is reopened.
// Like Apply, it works on the state of an ended run.
func (m *Machine) Obey(from Parent, c Command, now time.Time) {
	p := m.Parent
	if p == nil {
		return
	}
	status := m.Status()
	switch {
	case from.Cancel && (from.Force || !status.Ended()):
		p.Stopped = p.Stopped || (!status.Ended() && !m.ending())
		if cancel := (Command{Verb: Cancel, Force: from.Force, By: wire.ByRun(p.Run())}); !status.Ended() && m.worthAnEntry(cancel) {
			m.enterCommand(cancel, Receipt{}, now)
		}
		m.cancel(from.Force, now)
	case !from.Awaited:
	case (status == Failed || status == Cancelled) && (p.Stopped || (from.Reopen && from.Token != p.Token)):
		r := m.retryRun(c, now)
		if p.Resumed = r.Refusal == ""; p.Resumed {
			m.enterCommand(Command{Verb: RetryRun, By: wire.ByRun(p.Run())}, r, now)
		}
	}
	if from.Position != p.Position { // or else the run keeps a place that an operator has given it
		m.Position = from.Position
	}
	p.Task, p.Place, p.Orders, p.Reported = cmp.Or(from.Task, p.Task), from.Place, from.Orders, ""
	m.conclude(now)
}

// Report returns the state of a child run.
func (m *Machine) Report() Report {
	r := Report{
		Run: m.ID, Place: m.Parent.Place, Orders: m.Parent.Orders, Resumed: m.Parent.Resumed,
		Status: m.Status(), Spend: m.Spend, Requests: len(m.Requests) + m.childRequests(),
	}
	switch {
	case r.Status == Waiting:
	case !m.Finished():
		r.Status = Running
	case r.Status == Cancelled:
		r.Code, r.Message = string(Cancelled), "it was cancelled"
	case r.Status == Failed:
		f := m.failure()
		r.Code, r.Message, r.Setup = f.Code, f.Message, f.Task != "" && m.task(ParseTaskID(f.Task)).failedOfSetup()
	default:
		r.Output = m.Output()
		for i, v := range r.Output {
			if v.Blob != "" {
				r.Output[i].Run = cmp.Or(v.Run, m.ID)
			}
		}
	}
	if r.Status.Ended() && m.Change != nil {
		r.Change, r.Workspace = m.Change, m.Workspace
	}
	return r
}

// News returns a Report if the parent has yet to get it. The driver delivers each before it asks for the next.
func (m *Machine) News() (Report, bool) {
	if m.Parent == nil {
		return Report{}, false
	}
	r := m.Report()
	was := m.Parent.Reported
	m.Parent.Reported = digest(string(inline(r).JSON), 12)
	return r, m.Parent.Reported != was
}
