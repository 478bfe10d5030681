package machine

import (
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Entry records a command or a signal that the run has taken, or a request that has closed. It is made in the
// step that changes the run, so there is one exactly if that step counts. An entry never changes.
type Entry struct {
	// Seq orders a run's entries. It is the time in Unix microseconds, so that it goes on rising after a reset.
	Seq int64 `json:"seq"`
	// By is empty for a request that closed with no answer.
	By string `json:"by,omitempty"`
	// Task, Node and Attempt are set if it concerns one task.
	Task    string `json:"task,omitempty"`
	Node    string `json:"node,omitempty"`
	Attempt int    `json:"attempt,omitempty"`

	// Receipt goes with Command, and Closure and Value with Request.
	Command *Command     `json:"command,omitempty"`
	Receipt Receipt      `json:"receipt,omitzero"`
	Signal  *Signal      `json:"signal,omitempty"`
	Request *Request     `json:"request,omitempty"`
	Closure wire.Closure `json:"closure,omitempty"`
	Value   wire.Value   `json:"value,omitzero"`
}

// Time returns when the entry was made.
func (e *Entry) Time() time.Time { return time.UnixMicro(e.Seq).UTC() }

// EntryRange sums up some entries: the Seq of the first and the last, and how many are of requests.
type EntryRange struct {
	First    int64 `json:"first"`
	Last     int64 `json:"last"`
	Requests int   `json:"requests,omitempty"`
}

func (r *EntryRange) add(e *Entry) {
	if r.Last = e.Seq; r.First == 0 {
		r.First = e.Seq
	}
	if e.Request != nil {
		r.Requests++
	}
}

// EntryPage is a JSON array of entries in the blob store.
type EntryPage struct {
	EntryRange
	Entries wire.Value `json:"entries"`
}

func (m *Machine) enter(e *Entry, task int, now time.Time) {
	if t := m.task(task); t != nil {
		e.Task, e.Node, e.Attempt = TaskID(t.N), t.Node, t.Attempt
	}
	e.Seq = max(m.Entered.Last+1, now.UnixMicro())
	m.Entered.add(e)
	m.Entries = append(m.Entries, e)
}

// enterCommand records a command that has been carried out.
func (m *Machine) enterCommand(c Command, r Receipt, now time.Time) {
	e := &Entry{By: c.By, Command: &c, Receipt: r}
	c.Nonce, c.By, c.Graph, c.Limits = "", "", nil, nil
	m.enter(e, ParseTaskID(c.Task), now)
}

// worthAnEntry is false for the commands of hosts, and for the repeat of one that is accepted though it changes nothing.
func (m *Machine) worthAnEntry(c Command) bool {
	switch c.Verb {
	case Recheck, Enlist:
		return false
	case Reposition: // a host makes room in a queue without changing its order
		return c.By != wire.ByHost && c.Position != m.Position
	case Cancel:
		return (!m.Cancelled && !m.ending()) || (c.Force && !m.SkipFinally)
	case Edit:
		return (c.Title != nil && *c.Title != m.Title) || (c.BudgetUSD != nil && (m.BudgetUSD == nil || *c.BudgetUSD != *m.BudgetUSD))
	default:
		return true
	}
}

// entryPageBytes is about the size of a page, and so of the entries that a run's state holds.
const entryPageBytes = 128 << 10

// size is about that of the entry's JSON.
func (e *Entry) size() int {
	size := 400 + len(e.Value.JSON) + len(e.Receipt.Message)
	switch r := e.Request; {
	case r != nil:
		size += len(r.Prompt.JSON) + len(r.Detail.JSON) + len(r.Schema)
		for _, text := range slices.Concat(r.Options, r.Approvers) {
			size += len(text)
		}
	case e.Signal != nil:
		size += len(e.Signal.Key) + len(e.Signal.Value.JSON)
	}
	return size
}

// fullPage returns how many of the first entries fill a page, or 0 if all of them do not.
func fullPage(entries []*Entry) int {
	size := 0
	for i, e := range entries {
		if size += e.size(); size >= entryPageBytes {
			return i + 1
		}
	}
	return 0
}

// ArchivableEntries returns the oldest entries in the state, once they fill a page.
func (m *Machine) ArchivableEntries() []*Entry {
	if m.Format < 3 {
		return nil
	}
	return slices.Clone(m.Entries[:fullPage(m.Entries)])
}

// ArchiveEntries replaces those from ArchivableEntries by their stored JSON array.
func (m *Machine) ArchiveEntries(entries []*Entry, stored wire.Value) {
	page := EntryPage{Entries: stored}
	for _, e := range entries {
		page.add(e)
	}
	m.EntryPages, m.Entries = append(m.EntryPages, page), slices.Clone(m.Entries[len(entries):])
}

// EntryQuery chooses among a run's entries. A zero field does not narrow them.
type EntryQuery struct {
	// After is the Seq of the last one already seen.
	After int64 `json:"after,omitempty"`
	// Requests leaves only those of requests, and Request only that of the one with this id.
	Requests bool   `json:"requests,omitempty"`
	Request  string `json:"request,omitempty"`
}

// Matches reports whether q selects e.
func (q EntryQuery) Matches(e *Entry) bool {
	if e.Request == nil {
		return e.Seq > q.After && !q.Requests && q.Request == ""
	}
	return e.Seq > q.After && (q.Request == "" || q.Request == e.Request.ID)
}

// Reaches reports whether q may select some of the entries in r.
func (q EntryQuery) Reaches(r EntryRange) bool {
	return r.Last > q.After && (r.Requests > 0 || (!q.Requests && q.Request == ""))
}

// EntryList answers an EntryQuery: what matches in Pages, and then Entries. More says that others follow those.
type EntryList struct {
	Pages   []EntryPage `json:"pages,omitempty"`
	Entries []*Entry    `json:"entries,omitempty"`
	More    bool        `json:"more,omitempty"`
}

// ListEntries returns the entries that q selects, oldest first.
func (m *Machine) ListEntries(q EntryQuery) EntryList {
	list := EntryList{
		Pages:   slices.DeleteFunc(slices.Clone(m.EntryPages), func(p EntryPage) bool { return !q.Reaches(p.EntryRange) }),
		Entries: slices.DeleteFunc(slices.Clone(m.Entries), func(e *Entry) bool { return !q.Matches(e) }),
	}
	if n := fullPage(list.Entries); n > 0 && n < len(list.Entries) {
		list.Entries, list.More = list.Entries[:n], true
	}
	return list
}

// ChildIDs returns the ids of the runs that this one has called, in order.
func (m *Machine) ChildIDs() []string { return sortedKeys(m.Children) }
