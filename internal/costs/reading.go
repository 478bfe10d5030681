// Package costs keeps what agent sessions have cost, in the blob store and outside any run, and reports on it.
//
// All that it stores are readings: a session's total so far. A reading can therefore be stored twice, late, or by several
// hosts, and one that is lost is made up for by any later one, whether that comes from a job or from the run's manifest.
package costs

import (
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Call describes an agent call. Its JSON names are stored, and are short since there is a line for every session.
type Call struct {
	// Key is the session's, which is random.
	Key string `json:"k"`
	// Created and RunCreated are in Unix milliseconds. The latter tells apart the runs that have had one id.
	Created    int64  `json:"t"`
	Run        string `json:"r"`
	RunCreated int64  `json:"c"`
	Workflow   string `json:"w"`
	Agent      string `json:"a,omitempty"`
	Person     string `json:"by,omitempty"`
}

// day names the stream that has all of the call's readings: the day in UTC on which it was made.
func (c Call) day() string { return time.UnixMilli(c.Created).UTC().Format(time.DateOnly) }

// reading is what a call had cost at some time, over all of its jobs.
type reading struct {
	Call
	// Nonce is as in wire.Progress.
	Nonce string `json:"n,omitempty"`
	engine
	// USD is nil if no agent has reported a cost.
	USD *float64 `json:"usd,omitempty"`
}

// engine is what does a call's work, which a fallback changes.
type engine struct {
	Profile string `json:"p,omitempty"`
	Model   string `json:"m,omitempty"`
}

func engineOf(p wire.Progress) engine { return engine{p.Profile, p.Model} }

// record sums up the readings of one session. Its JSON names are stored.
type record struct {
	Call
	Nonce string `json:"n,omitempty"`
	// Nanos is the highest total, in billionths of a dollar, so that sums are exact.
	Nanos    int64 `json:"nanos,omitempty"`
	Reported bool  `json:"reported,omitempty"`
	// Shares divides it. There is at least one, and they are in the order of their first readings.
	Shares []share `json:"shares"`
}

type share struct {
	engine
	Nanos int64 `json:"nanos,omitempty"`
}

const nanosPerUSD = 1e9

func (r reading) nanos() int64 {
	if r.USD == nil {
		return 0
	}
	return int64(*r.USD*nanosPerUSD + 0.5)
}

func (s *record) shareOf(e engine) *share {
	for i := range s.Shares {
		if s.Shares[i].engine == e {
			return &s.Shares[i]
		}
	}
	return nil
}

// has reports whether r would change nothing.
func (s *record) has(r reading) bool {
	return r.nanos() <= s.Nanos && (s.Reported || r.USD == nil) && s.shareOf(r.engine) != nil
}

// add gives the rise in the total to the reading's engine.
func (s *record) add(r reading) {
	if s.shareOf(r.engine) == nil {
		s.Shares = append(s.Shares, share{engine: r.engine})
	}
	more := max(0, r.nanos()-s.Nanos)
	s.shareOf(r.engine).Nanos += more
	s.Nanos, s.Reported = s.Nanos+more, s.Reported || r.USD != nil
}

// main returns the index of the share under which the session is counted: the dearest, and of equals the last.
func (s *record) main() (at int) {
	for i, share := range s.Shares {
		if share.Nanos >= s.Shares[at].Nanos {
			at = i
		}
	}
	return at
}
