package costs

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// readingInterval is the time between the readings of a running job. Most jobs are shorter, and so take one line.
	readingInterval = time.Minute
	// maxDelay is how long a job's outcome waits for its last reading to be stored, so that any host's report has a run that has ended.
	maxDelay = time.Second
)

// Sessions runs agents.
type Sessions interface {
	Run(ctx context.Context, job wire.SessionJob, host session.Host) wire.SessionOutcome
}

// Sessions takes readings of the jobs that next runs.
func (r *Records) Sessions(next Sessions) Sessions { return sessions{r, next} }

type sessions struct {
	records *Records
	next    Sessions
}

func (s sessions) Run(ctx context.Context, job wire.SessionJob, host session.Host) wire.SessionOutcome {
	if job.Created.IsZero() { // the first release scheduled it, and its figures come with its manifest
		return s.next.Run(ctx, job, host)
	}
	if job.Progress.Seq == 0 {
		job.Progress.Nonce = strings.ToLower(rand.Text()[:8])
	}
	m := &meter{Host: host, records: s.records, last: job.Progress, read: time.Now(), call: Call{
		Key: job.Key, Created: job.Created.UnixMilli(), Run: job.Run, RunCreated: job.RunCreated.UnixMilli(),
		Workflow: job.Workflow, Agent: job.Agent, Person: job.Person,
	}}
	s.records.Add(m.call, job.Progress) // the job before may have been lost with its host
	outcome := s.next.Run(ctx, job, m)
	m.take(outcome.Progress, true)
	s.records.hurry()
	return outcome
}

// hurry has Run write now, and waits for that no longer than maxDelay.
func (r *Records) hurry() {
	done := make(chan struct{})
	select {
	case r.wake <- done:
	default: // the store hangs
		return
	}
	select {
	case <-done:
	case <-time.After(maxDelay):
	}
}

// meter sees a job's progress on its way to the run.
type meter struct {
	session.Host
	records *Records
	call    Call

	mu   sync.Mutex
	last wire.Progress
	read time.Time
}

func (m *meter) Note(p wire.Progress) {
	m.take(p, false)
	m.Host.Note(p)
}

func (m *meter) take(p wire.Progress, final bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.Seq >= m.last.Seq {
		if engineOf(p) != engineOf(m.last) { // what has been spent so far is not the new one's
			m.records.Add(m.call, m.last)
		}
		m.last = p
	}
	if final || time.Since(m.read) >= readingInterval {
		m.records.Add(m.call, m.last)
		m.read = time.Now()
	}
}
