package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// line is an event in the ledger. These are the kinds, with subject and value:
//
//	made     a result, and what it would be: a body, a Once or an agent is computing it
//	used     a result, and what it is: something that waits for its record has received it
//	asked    a question, and the id of its request
//	offered  a question, and an answer that a client is sending
//	acked    a question, and an answer that the API has acknowledged
//	tick     a task, and a stretch of its work that is alive
//	done     the same, of a stretch that has finished
//	cut      the same, of one that was cancelled. One that is killed has no last word
//	fault    a fault, and its step
type line struct {
	n                    int
	kind, subject, value string
}

type ledger []line

// extend adds whole lines.
func (all ledger) extend(text string) ledger {
	for raw := range strings.Lines(text) {
		l := line{n: len(all) + 1}
		_, _ = fmt.Sscan(raw, &l.kind, &l.subject, &l.value) // a missing value is empty, and so fits no other
		all = append(all, l)
	}
	return all
}

// about returns the lines of one kind and subject.
func (all ledger) about(kind, subject string) (some ledger) {
	for _, l := range all {
		if l.kind == kind && l.subject == subject {
			some = append(some, l)
		}
	}
	return some
}

func (all ledger) has(value string) bool {
	return slices.ContainsFunc(all, func(l line) bool { return l.value == value })
}

// breaches returns every broken promise that the ledger shows, and the most tasks of the pool that were alive at once.
func (all ledger) breaches(capacity int) (found []string, peak int) {
	overlaps, peak := all.overlaps(capacity)
	return append(all.repeats(), overlaps...), peak
}

// repeats checks that each result, once recorded, was neither computed again nor changed, and that no answer was lost.
func (all ledger) repeats() (found []string) {
	seen := map[[2]string]ledger{}
	for _, l := range all {
		before := func(kind string) ledger { return seen[[2]string{kind, l.subject}] }
		differs := func(kind string) bool { return len(before(kind)) > 0 && before(kind)[0].value != l.value }
		breach := func(format string, args ...any) {
			found = append(found, fmt.Sprintf("line %d: %s ", l.n, l.subject)+fmt.Sprintf(format, args...))
		}
		switch {
		case l.kind == "made" && len(before("used")) > 0:
			breach("was computed again, though its result had been used at line %d", before("used")[0].n)
		case l.kind == "made" && strings.HasSuffix(l.subject, "/session") && differs("made"):
			breach("began a second session")
		case l.kind == "used" && differs("used"):
			breach("has another result than at line %d", before("used")[0].n)
		case l.kind == "used" && !before("made").has(l.value) && !before("offered").has(l.value):
			breach("has the result %q, which nobody gave it", l.value)
		case l.kind == "asked" && differs("asked"):
			breach("was asked a second time")
		}
		seen[[2]string{l.kind, l.subject}] = append(before(l.kind), l)
	}
	for _, l := range all {
		if l.kind == "acked" && !seen[[2]string{"used", l.subject}].has(l.value) {
			found = append(found, fmt.Sprintf("line %d: %s lost the acknowledged answer %s", l.n, l.subject, l.value))
		}
	}
	return found
}

// straggle is the number of ticks that interrupted work may take to notice. It
// counts work and not time, so a slow machine does not turn it into a breach.
const straggle = 5

// overlaps checks that no task had two live attempts, and that the pool's cap held.
func (all ledger) overlaps(capacity int) (found []string, peak int) {
	stretches := map[string]ledger{}
	for _, l := range all {
		if l.kind == "tick" || l.kind == "done" {
			stretches[l.value] = append(stretches[l.value], l)
		}
	}
	begins, ends := map[int]bool{}, map[int]bool{}
	for _, s := range stretches {
		if s[len(s)-1].kind != "done" {
			s = s[:max(0, len(s)-straggle)]
		}
		if len(s) > 0 {
			begins[s[0].n], ends[s[len(s)-1].n] = true, true
		}
	}
	live := map[string]line{}
	for _, l := range all {
		if begins[l.n] {
			var pooled []string
			for _, id := range slices.Sorted(maps.Keys(live)) {
				other := live[id]
				if other.subject == l.subject {
					found = append(found, fmt.Sprintf("line %d: %s has two live attempts: %s, and %s since line %d", l.n, l.subject, l.value, id, other.n))
				}
				if inPool(other.subject) {
					pooled = append(pooled, other.subject)
				}
			}
			if live[l.value] = l; inPool(l.subject) {
				if peak = max(peak, len(pooled)+1); len(pooled) >= capacity {
					found = append(found, fmt.Sprintf("line %d: %s passes the pool's cap of %d, beside %s", l.n, l.subject, capacity, strings.Join(pooled, ", ")))
				}
			}
		}
		if ends[l.n] {
			delete(live, l.value)
		}
	}
	return found, peak
}

// inPool reads the workflow's name, with which the id of a run and the keys of its tasks begin.
func inPool(key string) bool { return strings.HasPrefix(key, "capped") }

func TestLedgerShowsEachBreach(t *testing.T) {
	t.Parallel()
	for events, want := range map[string]string{
		"made a 1;made a 2;used a 2;used a 2":                                  "",
		"made a 1;used a 1;made a 2":                                           "line 3: a was computed again",
		"made a 1;made a 2;used a 2;used a 1":                                  "has another result",
		"made a 1;used a 2":                                                    "nobody gave it",
		"made a/session 1;made a/session 2":                                    "second session",
		"asked q 1;asked q 1;offered q x;offered q y;used q y;acked q y":       "",
		"asked q 1;asked q 2":                                                  "asked a second time",
		"offered q x;acked q x;offered q y;used q y":                           "lost the acknowledged answer x",
		"tick a 1;tick a 2;done a 2;done a 1":                                  "two live attempts",
		"tick a 1;tick a 2;" + strings.Repeat("tick a 1;", 5) + "done a 2":     "",
		"tick a 1;tick a 2;" + strings.Repeat("tick a 1;", 6) + "done a 2":     "two live attempts",
		"tick capped1 1;tick free 2;done capped1 1;done capped2 3;done free 2": "",
		"tick capped1 1;done capped2 2;done capped1 1":                         "passes the pool's cap of 1",
	} {
		found, _ := ledger{}.extend(strings.ReplaceAll(events, ";", "\n") + "\n").breaches(1)
		if want == "" {
			require.Empty(t, found, events)
		} else {
			require.Len(t, found, 1, events)
			require.Contains(t, found[0], want)
		}
	}
}
