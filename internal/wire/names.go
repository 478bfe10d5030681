package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The names of those who act and are no person. No token can have one, nor one with a colon, such as schedule:NAME.
const (
	// ByTemporal is whoever uses Temporal's own tools.
	ByTemporal = "temporal"
	// ByHost is Trellis itself.
	ByHost = "trellis"
)

// ByRun is the name under which a run starts, cancels and retries its children.
func ByRun(id string) string { return "run:" + id }

// Approvers names who may answer a question. With none, anyone may whose role allows it.
type Approvers []string

// These keep a question small enough for a run's state. The second is the longest that an e-mail address can be.
const maxApprovers, maxName = 200, 254

// Check says why a question cannot be limited to these.
func (a Approvers) Check() error {
	switch {
	case len(a) == 0:
		return errors.New("it names nobody; give at least one name, or leave it out to let anyone answer")
	case len(a) > maxApprovers:
		return fmt.Errorf("it has %d names, and the limit is %d", len(a), maxApprovers)
	}
	for i, name := range a {
		switch {
		case strings.TrimSpace(name) == "":
			return fmt.Errorf("name %d of %d is empty", i+1, len(a))
		case len(name) > maxName || strings.ContainsAny(name, " \t\r\n,:") || name == ByTemporal || name == ByHost:
			return fmt.Errorf("no person can be called %.60q; give each as a token's name or an e-mail address", name)
		}
	}
	return nil
}

// Admit reports whether the one with this name may answer. E-mail addresses compare without case.
func (a Approvers) Admit(name string) bool {
	return len(a) == 0 || slices.ContainsFunc(a, func(approver string) bool {
		// The lengths keep out a sign, such as that for kelvin, whose lower case is an ASCII letter.
		return len(approver) == len(name) && strings.EqualFold(approver, name)
	})
}

// String spells the names for a sentence: "ana, bo or cy".
func (a Approvers) String() string {
	if len(a) < 2 {
		return strings.Join(a, "")
	}
	return strings.Join(a[:len(a)-1], ", ") + " or " + a[len(a)-1]
}

// Closure is the way in which a request has closed.
type Closure string

// The ways in which a request closes.
const (
	Answered Closure = "answered"
	TimedOut Closure = "timed_out"
	// Withdrawn means that whoever asked no longer waits: its task, its run or its agent has ended.
	Withdrawn Closure = "withdrawn"
)
