package steps

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/clip"
)

// defaultWait is how long the ready-made steps wait for an answer, unless they are told otherwise.
const defaultWait = 30 * time.Minute

// Clarify returns a step in which a [Clarifier] questions a person about a request. Its value is a [Brief],
// which is saved in the workbench as notes/WORKFLOW/NAME.md, where a person may edit it. If a complete one is
// there, the step needs no session, and a request that differs from the last one is added to the goal.
//
// A question that nobody answers in 30 minutes is recorded as an assumption. For another limit, set the step's Options to an agent.Within.
func Clarify(name string, request func(*Context) (string, error)) Step {
	cl := clarification{name, request}
	s := Step{
		Name: name, Agent: Clarifier(), Options: []agent.Option{agent.Within(defaultWait)}, Prompt: cl.prompt, Reduce: cl.save,
		hooks: hooks{cached: cl.cached, runSession: cl.runSession, newSession: true},
	}
	if request == nil {
		s.err = errors.New("steps.Clarify was given no request")
	}
	return s
}

type clarification struct {
	name    string
	request func(*Context) (string, error)
}

// words returns the request. It is kept, so that a function that asks for it asks once.
func (cl clarification) words(c *Context) string { return c.Text(cl.name + "/request") }

func (cl clarification) cached(c *Context) (any, error) {
	if err := c.countOnce(); err != nil {
		return nil, err
	}
	words, err := cl.request(c)
	if err != nil {
		return nil, err
	}
	words = strings.TrimSpace(words)
	c.Set(cl.name+"/request", words)
	if _, err := c.Workbench(); err != nil {
		return nil, err
	}
	path := notePath(c, cl.name, ".md")
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	brief, _ := parseBrief(text)
	if !brief.complete() {
		if words == "" && strings.TrimSpace(text) == "" {
			return nil, graph.NonRetryable(fmt.Errorf("there is no request, and no brief in %s to go on with; say what you want", path))
		}
		return nil, nil
	}
	c.logf("Continuing with the brief in %s: %s", path, clip.Head(oneLine(brief.Goal), 200))
	l, err := readLineage(c)
	if err != nil || words == "" || l.Requests[cl.name] == requestDigest(words) {
		return brief, err
	}
	c.logf("Added to the brief: %s", words)
	brief.add(words)
	return cl.keep(c, brief)
}

func requestDigest(request string) string { return digest(oneLine(request)) }

// keep saves a brief that has taken in the request.
func (cl clarification) keep(c *Context, brief Brief) (Brief, error) {
	brief, err := saveBrief(notePath(c, cl.name, ".md"), brief)
	if err != nil {
		return brief, err
	}
	return brief, changeLineage(c, func(l *lineage) {
		if l.Requests == nil {
			l.Requests = map[string]string{}
		}
		l.Requests[cl.name] = requestDigest(cl.words(c))
	})
}

func (cl clarification) prompt(c *Context) (string, error) {
	text := prompt("clarify", "request", cl.words(c))
	draft, err := readText(notePath(c, cl.name, ".md"))
	if strings.TrimSpace(draft) != "" {
		text += "\n\n" + prompt("clarify-draft", "draft", strings.TrimSpace(draft))
	}
	return text, err
}

// runSession makes the brief the Result's Text, for a gate to read and for save to keep.
func (cl clarification) runSession(c *Context, call agent.Call, _ []agent.Option) (agent.Result, error) {
	brief, res, err := get[Brief](c, call, "brief")
	if len(res.Questions) > 0 {
		err = errors.Join(err, do(c, cl.name+"/questions", func(c *Context) error { return cl.note(c, res.Questions) }))
	}
	if err != nil {
		return res, err
	}
	for _, q := range res.Questions {
		if !q.Answered {
			brief.Unknowns += "\n" + prompt("assumption", "question", oneLine(q.Question))
		}
	}
	res.Text = brief.String()
	return res, nil
}

// note adds questions and their answers to the notes.
func (cl clarification) note(c *Context, questions []agent.Question) error {
	var entries strings.Builder
	for _, q := range questions {
		if !q.Answered {
			q.Answer = "(Nobody answered.)"
		}
		fmt.Fprintf(&entries, "\n**%s**\n\n%s\n", oneLine(q.Question), q.Answer)
	}
	path := notePath(c, cl.name, ".questions.md")
	text, err := readText(path)
	if err != nil || strings.HasSuffix(text, entries.String()) {
		return err
	}
	if text == "" {
		text = "# Questions and answers behind the brief\n"
	}
	return writeText(path, text+entries.String())
}

func (cl clarification) save(c *Context, res agent.Result) (any, error) {
	brief, _ := parseBrief(res.Text)
	brief, err := cl.keep(c, brief)
	if err == nil {
		c.logf("The brief is in %s.", notePath(c, cl.name, ".md"))
	}
	return brief, err
}
