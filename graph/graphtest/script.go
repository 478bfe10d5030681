package graphtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Question is a question that a body asked.
type Question struct {
	Node    string
	Prompt  string
	Options []string
	// Approvers is what graph.Approvers was given.
	Approvers []string
}

// Session is an agent session that a body asked for.
type Session struct {
	Node string
	// Agent is the spec's name, and Label the manifest's label.
	Agent, Label string
	Prompt       string
	// ID is the session's id: Resume if that is set, and otherwise a new one.
	ID           string
	Resume, Fork string
	// From is what agent.From was given.
	From string
	// Dir is where the agent would work: under [Repository], its worktree if it has one.
	Dir string
	// Profile is the spec's, or that of the Fallback which has taken over.
	Profile string
	// Typed says that the reply needs a Value.
	Typed bool
}

// Reply is what a scripted agent does.
type Reply struct {
	Text string
	// Value is what the agent submits to agent.Get.
	Value any
	// Error makes the session fail, for a reason that a retry might cure.
	Error string
	// Gone makes the session fail as one that the agent cannot resume or fork.
	Gone bool
	// Limited makes the agent meet a usage limit. The spec's next Fallback takes over, in a session that needs a reply of its own. With none, the call fails.
	Limited bool
	CostUSD float64
	// Dir and Branch stand for the worktree of an agent that has Isolate, where [Repository] does not make one.
	Dir, Branch string

	files *map[string]string // a map would keep replies from being compared with ==
}

// Writing returns r for an agent that writes files, even if it then fails. files has the text of each, by its path from the session's directory.
func (r Reply) Writing(files map[string]string) Reply {
	r.files = &files
	return r
}

func (r Reply) written() map[string]string {
	if r.files == nil {
		return nil
	}
	return *r.files
}

// Answer answers one question whose prompt contains match. Answers are tried in
// the order given. A nil value leaves the question open, to run out of time or be cancelled.
func Answer(match string, value any) Option {
	return Option{func(d *driver) { d.script.answers = append(d.script.answers, entry[any]{match, value}) }}
}

// Answers answers every question that no [Answer] does. It may return nil, as Answer may be given it.
func Answers(answer func(Question) any) Option {
	return Option{func(d *driver) { d.script.answer = answer }}
}

// By is a value for [Answer] or [Answers] that the named person gives. Any other is given by "admin".
// An answer from someone who is not among the question's approvers fails the test.
func By(name string, value any) any { return signed{name, value} }

type signed struct {
	name  string
	value any
}

// admin is who acts unless the script names someone.
const admin = "admin"

// Agent scripts one session whose agent is named match, or whose prompt contains it. They are tried in the order given.
func Agent(match string, reply Reply) Option {
	return Option{func(d *driver) { d.script.replies = append(d.script.replies, entry[Reply]{match, reply}) }}
}

// Agents scripts every session that no [Agent] does.
func Agents(reply func(Session) Reply) Option {
	return Option{func(d *driver) { d.script.reply = reply }}
}

type entry[T any] struct {
	match string
	value T
}

type script struct {
	answers  []entry[any]
	answer   func(Question) any
	replies  []entry[Reply]
	reply    func(Session) Reply
	ignored  map[string]bool   // the requests that are left open
	tookOver map[string]string // the profiles of fallbacks' sessions, by id
	children []entry[Outcome]
	child    func(Call) Outcome
	signals  []signal       // in order of time
	cancel   *time.Duration // until it has happened
}

// take removes and returns the first entry that matches.
func take[T any](entries *[]entry[T], name, prompt string) (value T, ok bool) {
	i := slices.IndexFunc(*entries, func(c entry[T]) bool { return c.match == name || strings.Contains(prompt, c.match) })
	if i < 0 {
		return value, false
	}
	value = (*entries)[i].value
	*entries = slices.Delete(*entries, i, i+1)
	return value, true
}

func (s *script) leftover(elapsed time.Duration) error {
	var errs []error
	for _, c := range s.answers {
		errs = append(errs, fmt.Errorf("no question took Answer(%q)", c.match))
	}
	for _, c := range s.replies {
		errs = append(errs, fmt.Errorf("no session took Agent(%q)", c.match))
	}
	for _, c := range s.children {
		errs = append(errs, fmt.Errorf("no call took Child(%q)", c.match))
	}
	for _, c := range s.signals {
		if c.after <= elapsed {
			errs = append(errs, fmt.Errorf("no Await took the signal %q", c.key))
		}
	}
	if s.cancel != nil {
		errs = append(errs, fmt.Errorf("the run ended after %s, before CancelAfter(%s) could cancel it", elapsed, *s.cancel))
	}
	return errors.Join(errs...)
}

// unseen returns the work of answering each request that the script has yet to see.
func (d *driver) unseen() (all []work) {
	for _, r := range d.open {
		for _, request := range r.m.Requests {
			if !d.script.ignored[request.ID] {
				all = append(all, work{run: r, do: func() error { return d.ask(r, request) }})
			}
		}
	}
	return all
}

func unanswered(r *run, request *machine.Request) error {
	var prompt string
	_ = json.Unmarshal(request.Prompt.JSON, &prompt) // ask has read it
	return fmt.Errorf("%s asks %q, and no graphtest.Answer option has an answer for it", r.describe(request.Node), prompt)
}

func (d *driver) ask(r *run, request *machine.Request) error {
	q := Question{Node: request.Node, Options: request.Options, Approvers: request.Approvers}
	if err := json.Unmarshal(request.Prompt.JSON, &q.Prompt); err != nil {
		return err
	}
	value, scripted := take(&d.script.answers, "", q.Prompt)
	if !scripted && d.script.answer == nil {
		if r.m.GiveUp(machine.TaskID(request.Task), d.now) {
			return nil
		}
		return unanswered(r, request)
	}
	for in := r; in != nil; in = in.parent {
		in.result.Questions = append(in.result.Questions, q)
	}
	if !scripted {
		value = d.script.answer(q)
	}
	by := admin
	if s, ok := value.(signed); ok {
		by, value = s.name, s.value
	}
	if value == nil {
		d.script.ignored[request.ID] = true
		return nil
	}
	raw, err := fit(request.Schema, request.Shape, value)
	if err != nil {
		return fmt.Errorf("the answer to %q does not fit: %w", q.Prompt, err)
	}
	if r.m.Answer(machine.Answer{Request: request.ID, By: by, Value: wire.Inline(raw)}, d.now).Refusal == machine.Forbidden {
		return fmt.Errorf("only %s may answer %q, and the script's answer is by %s; name who answers with graphtest.By", request.Approvers, q.Prompt, by)
	}
	return nil
}

func fit(want, shape json.RawMessage, value any) (json.RawMessage, error) {
	raw, err := schema.Encode(value)
	if err != nil {
		return nil, err
	}
	raw, problems := schema.Accept(want, shape, raw)
	if problems != nil {
		return nil, errors.New(schema.Explain(problems))
	}
	return raw, nil
}

func (d *driver) runSession(r *run, job *wire.SessionJob) (wire.SessionOutcome, error) {
	outcome := wire.SessionOutcome{Kind: wire.SessionEnded}
	var request wire.AgentRequest
	if err := json.Unmarshal(job.Request.JSON, &request); err != nil {
		return outcome, err
	}
	for _, name := range request.Secrets {
		if _, err := d.log.Secret(d.tb.Context(), name); err != nil {
			return outcome, fmt.Errorf("%s: Spec.Secrets: %w", r.describe(job.Node), err)
		}
	}
	s := Session{
		Node: job.Node, Agent: job.Agent, Label: job.Label, Prompt: request.Prompt, Profile: request.Profile,
		ID: request.Resume, Resume: request.Resume, Fork: request.Fork, From: request.From, Dir: request.Dir, Typed: request.Schema != nil,
	}
	if profile, ok := d.script.tookOver[cmp.Or(s.Resume, s.Fork)]; ok {
		s.Profile = profile
	}
	if s.ID == "" {
		s.ID = d.nextSession()
	}
	if !filepath.IsAbs(s.Dir) {
		s.Dir = filepath.Join(job.Workspace, s.Dir)
	}
	reply, scripted := take(&d.script.replies, s.Agent, s.Prompt)
	if !scripted && d.script.reply == nil {
		if r.m.GiveUp(job.Task, d.now) {
			return outcome, nil
		}
		return outcome, unscripted(r, s)
	}
	tree, err := d.repository.enter(d.tb.Context(), job, &request, &s)
	if err != nil {
		outcome.Error = err.Error()
		outcome.Result.JSON, err = json.Marshal(wire.AgentResult{StopReason: wire.StopSetup, Error: outcome.Error})
		return outcome, err
	}
	var retired []string
	for fallback, cost := request.Fallback, 0.0; ; fallback = fallback[1:] {
		for in := r; in != nil; in = in.parent {
			in.result.Sessions = append(in.result.Sessions, s)
		}
		if !scripted {
			reply = d.script.reply(s)
		}
		if reply.CostUSD += cost; tree != nil {
			reply.Dir = ""
		}
		if err := writeFiles(cmp.Or(reply.Dir, s.Dir), reply.written()); err != nil {
			return outcome, fmt.Errorf("the files of agent %s: %w", s.Agent, err)
		}
		if fallback = slices.DeleteFunc(fallback, func(name string) bool { return name == s.Profile && retired == nil }); !reply.Limited || len(fallback) == 0 {
			break
		}
		retired, cost = append(retired, s.ID), reply.CostUSD
		s.ID, s.Profile, s.Resume, s.Fork = d.nextSession(), fallback[0], "", ""
		d.script.tookOver[s.ID] = s.Profile
		if reply, scripted = take(&d.script.replies, s.Agent, s.Prompt); !scripted && d.script.reply == nil {
			return outcome, unscripted(r, s)
		}
	}
	result, err := reply.result(s, &request)
	if err != nil {
		return outcome, fmt.Errorf("the value for agent %s does not fit: %w", s.Agent, err)
	}
	if result.Retired = retired; tree != nil {
		d.repository.sessions[s.ID] = tree
	}
	if err := tree.finish(d.tb.Context(), &result); err != nil {
		return outcome, fmt.Errorf("the files of agent %s: %w", s.Agent, err)
	}
	outcome.Error, outcome.Progress = result.Error, wire.Progress{Seq: 1, SessionID: result.SessionID, CostUSD: result.CostUSD}
	outcome.Result.JSON, err = json.Marshal(result)
	return outcome, err
}

func (d *driver) nextSession() string {
	return "session-" + strconv.Itoa(len(d.root.result.Sessions)+1)
}

func unscripted(r *run, s Session) error {
	return fmt.Errorf("%s sends the prompt %q to the agent named %q, and no graphtest.Agent option has a reply for it", r.describe(s.Node), s.Prompt, s.Agent)
}

func (r Reply) result(s Session, request *wire.AgentRequest) (result wire.AgentResult, err error) {
	result = wire.AgentResult{Text: r.Text, SessionID: s.ID, StopReason: wire.StopEndTurn, Attempts: 1, Turns: 1, Dir: cmp.Or(r.Dir, s.Dir), Branch: r.Branch, Profile: s.Profile}
	if r.CostUSD != 0 {
		result.CostUSD = &r.CostUSD
	}
	switch {
	case r.Gone:
		result = wire.AgentResult{StopReason: wire.StopNoSession, Error: "the agent has no session " + s.Resume + s.Fork}
	case r.Limited:
		result.StopReason, result.Error = wire.StopUnavailable, "the agent has met a usage limit"
	case r.Error != "":
		result.StopReason, result.Error = wire.StopError, r.Error
	case s.Typed && r.Value == nil:
		result.StopReason, result.Error = wire.StopNoValue, "the agent submitted no value"
	case s.Typed:
		result.Value, err = fit(request.Schema, request.Shape, r.Value)
	}
	result.OK = result.Error == ""
	return result, err
}
