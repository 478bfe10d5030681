package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/test/chaos/internal/flows"
)

// line is an event in the ledger. These are the kinds, with subject and value:
//
//	made     a result, and what it would be: a body, a Once or an agent is computing it
//	quick    the same, of a Quick node, which may compute it again
//	used     a result, and what it is: something that waits for its record has received it
//	got      a durable call, and how it ended
//	asked    a question, and the id of its request
//	offered  a question, and an answer that a client is sending
//	acked    a question, and an answer that the API has acknowledged
//	refused  a question, and an answer that the API has refused
//	child    a task, and the run that it has called
//	entered  a run, and a task of it that has begun under the Limit
//	left     the same, of one that is about to return
//	tidied   a run, and the status and the task for which its Finally node has finished
//	ended    a run with a Finally node, and the status that it was seen to end with
//	retried  a task that an operator retries, whose questions and sessions begin anew
//	keep     a result or a question, and the host whose work on it must not begin again
//	waive    a host, whose work may begin again from here on
//	held     a run, and a task of it that works until it is released
//	tick     a task, and a span of its work that is alive
//	done     the same, of a span that has finished
//	cut      the same, of one that was cancelled. One that is killed has no last word
//	fault    a fault, and its step
//
// A signal is offered, acked, refused and used as an answer is.
type line struct {
	n                    int
	kind, subject, value string
}

type ledger []line

// extend adds whole lines.
func (all ledger) extend(text string) ledger {
	for raw := range strings.Lines(text) {
		l := line{n: len(all) + 1}
		l.kind, raw, _ = strings.Cut(strings.TrimSpace(raw), " ")
		l.subject, l.value, _ = strings.Cut(raw, " ") // a missing value is empty, and so fits no other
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

// violations returns every broken promise that the ledger shows, and the most tasks of the pool that were alive at once.
func (all ledger) violations(capacity int) (found []string, peak int) {
	overlaps, peak := all.overlaps(capacity)
	return slices.Concat(all.repeats(), all.answers(), all.limits(), all.endings(), overlaps), peak
}

// repeats checks that each result, once recorded, was neither computed again nor changed.
func (all ledger) repeats() (found []string) {
	seen, kept := map[[2]string]ledger{}, map[string]line{}
	for _, l := range all {
		before := func(kind string) ledger { return seen[[2]string{kind, l.subject}] }
		differs := func(kind string) bool { return len(before(kind)) > 0 && before(kind)[0].value != l.value }
		violation := func(format string, args ...any) {
			found = append(found, fmt.Sprintf("line %d: %s ", l.n, l.subject)+fmt.Sprintf(format, args...))
		}
		keep, mustKeep := kept[l.subject]
		switch {
		case l.kind == "keep":
			kept[l.subject] = l
		case l.kind == "waive":
			maps.DeleteFunc(kept, func(_ string, keep line) bool { return keep.value == l.subject })
		case l.kind == "retried":
			maps.DeleteFunc(seen, func(key [2]string, _ ledger) bool {
				return strings.HasPrefix(key[1], l.subject+"/") && !strings.HasSuffix(key[1], "/once")
			})
		case l.kind == "made" && mustKeep:
			violation("was begun again, though %s has had it in hand since line %d", keep.value, keep.n)
		case l.kind == "got" && differs("got"):
			violation("ended with %s, but with %s at line %d", l.value, before("got")[0].value, before("got")[0].n)
		case l.kind == "made" && len(before("used")) > 0:
			violation("was computed again, though its result had been used at line %d", before("used")[0].n)
		case l.kind == "made" && strings.HasSuffix(l.subject, "/session") && differs("made"):
			violation("began a second session")
		case l.kind == "child" && differs("child"):
			violation("started a second child")
		case l.kind == "used" && differs("used"):
			violation("has another result than at line %d", before("used")[0].n)
		case l.kind == "used" && !before("made").has(l.value) && !before("quick").has(l.value) && !before("offered").has(l.value):
			violation("has the result %q, which nobody gave it", l.value)
		// A permission request belongs to the agent's process, and goes with that.
		case l.kind == "asked" && differs("asked") && (mustKeep || !strings.HasSuffix(l.subject, "/permission")):
			violation("was asked a second time")
		}
		seen[[2]string{l.kind, l.subject}] = append(before(l.kind), l)
	}
	return found
}

// quickRepeats counts the Quick tasks, and how often one was run again.
func (all ledger) quickRepeats() (tasks, repeats int) {
	seen := map[string]bool{}
	for _, l := range all {
		if l.kind == "quick" {
			seen[l.subject] = true
			repeats++
		}
	}
	return len(seen), repeats - len(seen)
}

// answers checks that an answer was received if it was acknowledged, and not if it was refused.
func (all ledger) answers() (found []string) {
	for _, l := range all {
		if l.kind == "acked" && !all.about("used", l.subject).has(l.value) {
			found = append(found, fmt.Sprintf("line %d: %s lost the acknowledged answer %s", l.n, l.subject, l.value))
		}
		if l.kind == "refused" && all.about("used", l.subject).has(l.value) {
			found = append(found, fmt.Sprintf("line %d: %s took the refused answer %s", l.n, l.subject, l.value))
		}
	}
	return found
}

// limits checks that the Limit held. A task that has left may begin again, but it may also be over.
func (all ledger) limits() (found []string) {
	inside, left := map[string][]string{}, map[[2]string]bool{}
	for _, l := range all {
		task := [2]string{l.subject, l.value}
		switch {
		case l.kind == "left":
			left[task] = true
			inside[l.subject] = slices.DeleteFunc(inside[l.subject], func(other string) bool { return other == l.value })
		case l.kind == "entered" && !left[task] && !slices.Contains(inside[l.subject], l.value):
			if inside[l.subject] = append(inside[l.subject], l.value); len(inside[l.subject]) > flows.Limit {
				found = append(found, fmt.Sprintf("line %d: %s passes its Limit of %d, with %s", l.n, l.subject, flows.Limit, inside[l.subject]))
			}
		}
	}
	return found
}

// endings checks that each end of a run came after a Finally task of its own, which was told the right status.
func (all ledger) endings() (found []string) {
	tasks, ends := map[string]ledger{}, map[string]int{}
	for _, l := range all {
		switch before := tasks[l.subject]; {
		case l.kind == "tidied" && !before.has(l.value):
			tasks[l.subject] = append(before, l)
		case l.kind == "ended":
			if n := ends[l.subject]; n >= len(before) || !strings.HasPrefix(before[n].value, l.value+" ") {
				found = append(found, fmt.Sprintf("line %d: %s ended as %s without its Finally node", l.n, l.subject, l.value))
			}
			ends[l.subject]++
		}
	}
	for _, run := range slices.Sorted(maps.Keys(ends)) {
		if n := ends[run]; n < len(tasks[run]) {
			found = append(found, fmt.Sprintf("line %d: %s ran its Finally node more often than it ended", tasks[run][n].n, run))
		}
	}
	return found
}

// graceTicks is the number of ticks that interrupted work may take to notice. It
// counts work and not time, so a slow machine does not turn it into a violation.
const graceTicks = 5

// overlaps checks that no task had two live attempts, and that the pool's cap held.
func (all ledger) overlaps(capacity int) (found []string, peak int) {
	spans := map[string]ledger{}
	for _, l := range all {
		if l.kind == "tick" || l.kind == "done" {
			spans[l.value] = append(spans[l.value], l)
		}
	}
	begins, ends := map[int]bool{}, map[int]bool{}
	for _, s := range spans {
		if s[len(s)-1].kind != "done" {
			s = s[:max(0, len(s)-graceTicks)]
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

func TestLedgerShowsEachViolation(t *testing.T) {
	t.Parallel()
	for events, want := range map[string]string{
		"made a 1;made a 2;used a 2;used a 2":                                  "",
		"made a 1;used a 1;made a 2":                                           "line 3: a was computed again",
		"made a 1;made a 2;used a 2;used a 1":                                  "has another result",
		"quick a 1;quick a 2;used a 2;used a 2":                                "",
		"quick a 1;used a 1;quick a 2;used a 2":                                "has another result",
		"made a 1;used a 2":                                                    "nobody gave it",
		"made a/session 1;made a/session 2":                                    "second session",
		"asked q 1;asked q 1;offered q x;offered q y;used q y;acked q y":       "",
		"made a/session 1;retried a;made a/session 2":                          "",
		"made a/once 1;used a/once 1;retried a;made a/once 2":                  "computed again",
		"made a 1;keep a east;waive west;made a 2":                             "east has had it in hand since line 2",
		"made a 1;keep a east;waive east;made a 2":                             "",
		"got a too late;got a too late":                                        "",
		"got a no answer;got a no time":                                        "ended with no time, but with no answer at line 1",
		"offered q x;used q x;refused q x":                                     "took the refused answer x",
		"asked a/permission 1;asked a/permission 2":                            "",
		"asked a/permission 1;keep a/permission east;asked a/permission 2":     "asked a second time",
		"asked q 1;asked q 2":                                                  "asked a second time",
		"offered q x;acked q x;offered q y;used q y":                           "lost the acknowledged answer x",
		"child a 1;child a 1;child b 2":                                        "",
		"child a 1;child a 2":                                                  "second child",
		"entered r a;entered r b;entered r a;left r a;entered r c;entered r a": "",
		"entered r a;entered r b;entered s c;entered r c":                      "line 4: r passes its Limit of 2",
		"tidied r failed t2;tidied r failed t2;ended r failed":                 "",
		"ended r failed;tidied r failed t2":                                    "without its Finally node",
		"tidied r completed t2;ended r failed":                                 "without its Finally node",
		"tidied r failed t2;ended r failed;ended r failed":                     "line 3: r ended as failed without",
		"tidied r failed t2;tidied r failed t3;ended r failed":                 "more often than it ended",
		"tick a 1;tick a 2;done a 2;done a 1":                                  "two live attempts",
		"tick a 1;tick a 2;" + strings.Repeat("tick a 1;", 5) + "done a 2":     "",
		"tick a 1;tick a 2;" + strings.Repeat("tick a 1;", 6) + "done a 2":     "two live attempts",
		"tick capped1 1;tick free 2;done capped1 1;done capped2 3;done free 2": "",
		"tick capped1 1;done capped2 2;done capped1 1":                         "passes the pool's cap of 1",
	} {
		found, _ := ledger{}.extend(strings.ReplaceAll(events, ";", "\n") + "\n").violations(1)
		if want == "" {
			require.Empty(t, found, events)
		} else {
			require.Len(t, found, 1, events)
			require.Contains(t, found[0], want)
		}
	}
}
