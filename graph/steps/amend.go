package steps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/trellis-flow/trellis/graph"
)

// amendment is the values of the brief and the goal after a person has changed them. Its JSON names are stored.
type amendment struct {
	Brief json.RawMessage `json:"brief"`
	// Checks is nil until the goal has been set anew.
	Checks json.RawMessage `json:"checks,omitempty"`
}

// amend adds a person's words to the brief, and sets the goal anew.
func (t judgedStep) amend(c *Context, words string) (decision, error) {
	err := do(c, "amend", func(c *Context) error {
		brief, err := briefOf(c, t.goal.brief)
		if err != nil {
			return err
		}
		if brief.add(words); !brief.complete() {
			c.Set(t.goal.brief, brief.Goal)
			return nil
		}
		// The file may have been edited since the run read it.
		path := notePath(c, t.goal.brief, ".md")
		text, err := readText(path)
		if err != nil {
			return err
		}
		if edited, _ := parseBrief(text); edited.complete() {
			brief = edited
			brief.add(words)
		}
		brief, err = saveBrief(path, brief)
		c.Set(t.goal.brief, brief)
		return err
	})
	if err == nil {
		err = t.recordAmendment(c, nil)
	}
	if err == nil {
		err = t.setGoal(c)
	}
	if err != nil {
		return decision{}, err
	}
	checks, err := t.checks(c)
	return decision{Reason: "the goal was amended", Feedback: prompt("amended", "words", words, "checks", checks), ExtraAttempt: true}, err
}

func (t judgedStep) setGoal(c *Context) error {
	if _, err := Run(c, t.goal); err != nil {
		return err
	}
	return t.recordAmendment(c, c.state.Names[t.goal.Name].Value)
}

// counter names the value that counts this attempt's records of amendments.
func (t judgedStep) counter() string { return t.step + "/amendments" }

func (t judgedStep) recordName(attempt, n int) string {
	return fmt.Sprintf("steps/amendment/%q/%d#%d", t.step, attempt, n)
}

// recordAmendment records the amended brief where the task's later attempts look for it.
func (t judgedStep) recordAmendment(c *Context, checks json.RawMessage) error {
	n, err := Value[int](c, t.counter())
	if err != nil {
		return err
	}
	c.Set(t.counter(), n+1)
	_, err = graph.Once(c, t.recordName(graph.Task(c).Attempt, n+1), func(context.Context) (amendment, error) {
		return amendment{c.state.Names[t.goal.brief].Value, checks}, nil
	})
	return err
}

var errUnrecorded = errors.New("nothing is recorded under that name")

// restore restores the latest amendment of an earlier attempt, since a retry starts from the values that the task was given.
func (t judgedStep) restore(c *Context) error {
	if c.Has(t.counter()) {
		return nil // the body has run this step before
	}
	c.Set(t.counter(), 0)
	var latest amendment
	for attempt := 1; attempt < graph.Task(c).Attempt; attempt++ {
		for n := 1; ; n++ {
			a, err := graph.Once(c, t.recordName(attempt, n), func(context.Context) (amendment, error) { return amendment{}, errUnrecorded })
			if errors.Is(err, errUnrecorded) {
				break
			} else if err != nil {
				return err
			}
			latest = a
		}
	}
	if latest.Brief == nil {
		return nil
	}
	c.Set(t.goal.brief, latest.Brief)
	if latest.Checks == nil {
		return t.setGoal(c)
	}
	c.Set(t.goal.Name, latest.Checks)
	return nil
}
