package machine_test

import (
	"slices"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

// traced is a run's spans.
type traced struct {
	spans []machine.Span
	// cut says that a reset or a termination has repeated some, or left them open.
	cut bool
}

func (p *player) trace() { p.m.OnSpan(func(s machine.Span) { p.spans = append(p.spans, s) }) }

// checkSpans is for a run that has finished.
func (p *player) checkSpans() {
	if p.cut {
		return
	}
	byID, sessions := map[wire.SpanRef]machine.Span{}, map[string]machine.Span{}
	for _, s := range p.spans {
		_, repeated := byID[s.ID]
		p.require(!repeated && !s.Start.IsZero() && s.ID.Trace == p.spans[0].ID.Trace, "the span %+v is repeated, or has no start, or is of another trace", s)
		byID[s.ID], sessions[s.Session] = s, s
		p.seen["span of "+string(s.Kind)]++
	}
	roots := 0
	for _, s := range p.spans {
		parent, found := byID[s.Parent]
		if !found {
			roots++
			p.require(s.Kind == machine.SpanRun && s.Start.Equal(p.m.Created), "the span %+v has no parent", s)
		}
		p.require(!s.Start.Before(parent.Start), "the span %+v starts before its parent", s)
	}
	p.require(roots == 1, "the run has %d first spans", roots)
	if called := p.m.Parent; called != nil && !p.find(called.Run()).cut {
		p.require(slices.ContainsFunc(p.find(called.Run()).spans, func(s machine.Span) bool { return s.ID == called.Span && s.ID.Trace == p.spans[0].ID.Trace }),
			"the run is under no span of its parent")
	}
	for _, t := range slices.Concat(p.archived, p.m.Tasks) {
		for _, session := range t.Sessions {
			s, found := sessions[session.Key]
			p.require(found != session.Replayed, "the session %s has no span, or has one though it did not run", session.Key)
			p.require(!found || (s.Outcome == string(session.Status) && s.Progress.Seq == session.Progress.Seq), "the span %+v is not as its session ended", s)
		}
	}
}
