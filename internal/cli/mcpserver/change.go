package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (s *server) offerChanges() {
	offer(s, "register", "Build a workflow and have the server serve it, in place of one of that name. Open runs take the new code at their next task.", view.RoleAdmin, online(s, s.register))
	offer(s, "start", "Start a run. Its agents may cost money. Follow it with show.", view.RoleOperator, online(s, s.start))
	offer(s, "control", "Pause, resume, cancel or retry a run or a task, or run a node again.", view.RoleOperator, online(s, control))
	offer(s, "signal", "Send a value to the task of a run that awaits a key.", view.RoleOperator, online(s, signal))
	offer(s, "steer", "Send a message to an agent session of a run. It is delivered during the turn, or as the next prompt.", view.RoleOperator, online(s, steer))
	if s.MayAnswer {
		offer(s, "answer", "Answer a question that a run has put. A permission request is for a person to grant.", view.RoleAnswerer, online(s, answer))
	}
}

// jsonText is JSON inside a string, which every client can send, and whose numbers keep their digits.
type jsonText string

func (t jsonText) raw(name string) (json.RawMessage, error) {
	if t == "" {
		return nil, nil
	} else if err := json.Unmarshal([]byte(t), new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("%s is not JSON (%w); a string needs its own quotes", name, err)
	}
	return json.RawMessage(t), nil
}

func (s *server) register(ctx context.Context, c *apiclient.Client, in targetInput) (string, error) {
	name, err := s.Project.Register(ctx, c, in.Target)
	return "registered " + name, err
}

type startInput struct {
	Workflow  string   `json:"workflow" jsonschema:"A registered workflow's name"`
	Input     jsonText `json:"input,omitempty" jsonschema:"The input, as JSON text"`
	Title     string   `json:"title,omitempty"`
	Workspace string   `json:"workspace,omitempty" jsonschema:"The directory that agents work in; the working directory by default"`
	Worktree  bool     `json:"worktree,omitempty" jsonschema:"Work in a git worktree of the run's own, from HEAD"`
	BudgetUSD *float64 `json:"budget_usd,omitempty" jsonschema:"Pause the run once it has cost this much"`
	ID        string   `json:"id,omitempty" jsonschema:"An id for the run, which makes this call safe to repeat"`
}

func (s *server) start(ctx context.Context, c *apiclient.Client, in startInput) (string, error) {
	input, err := in.Input.raw("input")
	if err == nil && !s.Project.Remote() {
		in.Workspace, err = filepath.Abs(in.Workspace)
	}
	if err != nil {
		return "", err
	}
	run, created, err := c.SubmitOrGet(ctx, in.Workflow, view.Submission{
		Input: input, Title: in.Title, Workspace: in.Workspace, Worktree: in.Worktree, BudgetUSD: in.BudgetUSD, ID: in.ID,
	})
	reply := headline(run)
	if !created {
		reply += "\nIt existed already, so nothing was started."
	}
	if s.ownsServer() {
		reply += "\nIts server stops when this session does. The run then goes on at the next `trellis serve`."
	}
	return reply, err
}

type controlInput struct {
	Run    string `json:"run" jsonschema:"The run's id, or its start"`
	Action string `json:"action" jsonschema:"pause, resume, cancel, retry or rerun"`
	Task   string `json:"task,omitempty" jsonschema:"For cancel and retry: only this task"`
	Node   string `json:"node,omitempty" jsonschema:"For rerun: the node"`
}

func control(ctx context.Context, c *apiclient.Client, in controlInput) (string, error) {
	id, err := c.Resolve(ctx, in.Run)
	if err != nil {
		return "", err
	}
	var acted view.Acted
	switch whole, task := in.Task+in.Node == "", in.Task != "" && in.Node == ""; {
	case in.Action == "pause" && whole:
		acted, err = c.Pause(ctx, id)
	case in.Action == "resume" && whole:
		acted, err = c.Resume(ctx, id)
	case in.Action == "cancel" && whole:
		acted, err = c.Cancel(ctx, id)
	case in.Action == "cancel" && task:
		acted, err = c.CancelTask(ctx, id, in.Task)
	case in.Action == "retry" && whole:
		acted, err = c.Retry(ctx, id, view.RetryRun{})
	case in.Action == "retry" && task:
		acted, err = c.RetryTask(ctx, id, in.Task)
	case in.Action == "rerun" && in.Task == "" && in.Node != "":
		acted, err = c.Rerun(ctx, id, in.Node)
	default:
		err = errors.New("action is pause or resume; cancel or retry, perhaps with a task; or rerun, with a node")
	}
	return headline(acted.Run), err
}

type signalInput struct {
	Run   string   `json:"run" jsonschema:"The run's id, or its start"`
	Key   string   `json:"key"`
	Value jsonText `json:"value,omitempty" jsonschema:"JSON text"`
}

func signal(ctx context.Context, c *apiclient.Client, in signalInput) (string, error) {
	value, err := in.Value.raw("value")
	if err != nil {
		return "", err
	}
	id, err := c.Resolve(ctx, in.Run)
	if err != nil {
		return "", err
	}
	sent, err := c.Signal(ctx, id, view.Signal{Key: in.Key, Value: value})
	if sent.TaskID == "" {
		return "no task awaits that key yet; the run keeps the signal", err
	}
	return "task " + sent.TaskID + " got the signal", err
}

type steerInput struct {
	Run       string `json:"run" jsonschema:"The run's id, or its start"`
	Text      string `json:"text"`
	Task      string `json:"task,omitempty" jsonschema:"Needed if several have a session under way"`
	Session   string `json:"session,omitempty" jsonschema:"Needed if the task has several: a key, a label or an agent's name"`
	Interrupt bool   `json:"interrupt,omitempty" jsonschema:"Stop the agent's turn first"`
}

func steer(ctx context.Context, c *apiclient.Client, in steerInput) (string, error) {
	id, err := c.Resolve(ctx, in.Run)
	if err != nil {
		return "", err
	}
	sent, err := c.Steer(ctx, id, in.Task, view.Message{Text: in.Text, Session: in.Session, Interrupt: in.Interrupt})
	return "the session of task " + sent.TaskID + " has stored the message", err
}

type answerInput struct {
	Question string   `json:"question" jsonschema:"The question's id, from show"`
	Value    jsonText `json:"value" jsonschema:"JSON text that fits the question's schema"`
}

func answer(ctx context.Context, c *apiclient.Client, in answerInput) (string, error) {
	value, err := in.Value.raw("value")
	if err != nil {
		return "", err
	}
	q, err := c.Request(ctx, in.Question)
	if err != nil {
		return "", err
	} else if q.Mode == wire.ModePermission {
		return "", fmt.Errorf("%s is a permission request, which only a person may answer: in the dashboard, or with `trellis answer %[1]s`", q.ID)
	}
	_, err = c.Answer(ctx, q.ID, value)
	return "answered", err
}
