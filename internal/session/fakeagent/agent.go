package fakeagent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"sync"

	"github.com/coder/acp-go-sdk"
)

// extension is the key in _meta under which Trellis and this agent tell each other what ACP has no field for.
const extension = "trellis"

type agent struct {
	script  *script
	conn    *acp.Connection
	ready   chan struct{} // closed once conn is set
	crashed chan error

	mu       sync.Mutex
	sessions map[string]*session
}

// session is an open session.
type session struct {
	*savedSession
	opened, dir string
	servers     []acp.McpServer
	spec        struct {
		Name  string   `json:"name"`
		Tools []string `json:"tools"`
	}
	// The agent's lock guards these.
	model  string
	cancel context.CancelFunc
	// busy says that a turn is under way, and inbox has the messages that it has yet to heed.
	busy  bool
	inbox []Seen
}

// Serve follows the script at path until in ends or ctx does. It returns an
// error for a script that is not valid, and when a step says to crash.
func Serve(ctx context.Context, path string, in io.Reader, out io.Writer) error {
	s, err := load(path)
	if err != nil {
		return err
	}
	a := &agent{script: s, ready: make(chan struct{}), crashed: make(chan error, 1), sessions: map[string]*session{}}
	a.conn = acp.NewConnection(a.handle, out, in)
	a.conn.SetLogger(slog.New(slog.DiscardHandler))
	close(a.ready)
	select {
	case err := <-a.crashed:
		return err
	case <-a.conn.Done():
	case <-ctx.Done():
	}
	return nil
}

// request has the parameters of all the methods that the agent serves.
type request struct {
	Meta       acp.Meta           `json:"_meta"`
	SessionID  string             `json:"sessionId"`
	Cwd        string             `json:"cwd"`
	McpServers []acp.McpServer    `json:"mcpServers"`
	Prompt     []acp.ContentBlock `json:"prompt"`
	Value      string             `json:"value"`
}

func (a *agent) handle(ctx context.Context, method string, params json.RawMessage) (any, *acp.RequestError) {
	<-a.ready
	var req request
	if err := json.Unmarshal(params, &req); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	result, err := a.dispatch(ctx, method, req)
	if err == nil {
		return result, nil
	}
	if known, ok := errors.AsType[*acp.RequestError](err); ok {
		return nil, known
	}
	return nil, acp.NewInvalidParams(err.Error())
}

func (a *agent) dispatch(ctx context.Context, method string, req request) (any, error) {
	switch how := strings.TrimPrefix(method, "session/"); how {
	case acp.AgentMethodInitialize:
		return a.initialize()
	case "new", "resume", "load", "fork":
		if !a.script.has(how) {
			return nil, acp.NewMethodNotFound(method)
		}
		return a.open(ctx, how, req)
	}
	a.mu.Lock()
	s := a.sessions[req.SessionID]
	if s != nil && method == acp.AgentMethodSessionPrompt {
		ctx, s.cancel = context.WithCancel(ctx)
		a.mu.Unlock()
		return a.prompt(ctx, s, req.Prompt)
	}
	defer a.mu.Unlock()
	switch {
	case s == nil:
		return nil, unknownSession(req.SessionID)
	case method == acp.AgentMethodSessionCancel:
		s.cancel()
		return struct{}{}, nil
	case method == "_session/steering" && a.script.has("steering"):
		return a.steer(s, req.Prompt)
	case method == acp.AgentMethodSessionSetConfigOption:
		s.model = req.Value
		return acp.SetSessionConfigOptionResponse{ConfigOptions: modelOption(s.model)}, nil
	}
	return nil, acp.NewMethodNotFound(method)
}

func unknownSession(id string) error {
	return acp.NewRequestError(-32002, "Session not found: "+id, nil)
}

func (a *agent) initialize() (acp.InitializeResponse, error) {
	can := acp.AgentCapabilities{LoadSession: a.script.has("load")}
	can.McpCapabilities.Http = a.script.has("mcp")
	if a.script.has("resume") {
		can.SessionCapabilities.Resume = &acp.SessionResumeCapabilities{}
	}
	if a.script.has("fork") {
		can.SessionCapabilities.Fork = &acp.SessionForkCapabilities{}
	}
	var err error
	if a.script.has("restrictions") {
		err = can.Meta.Set(extension, struct{}{})
	}
	var meta acp.Meta
	if a.script.has("steering") {
		err = errors.Join(err, meta.Set("steering", map[string]bool{"supported": true}))
	}
	return acp.InitializeResponse{
		Meta:              meta,
		ProtocolVersion:   acp.ProtocolVersionNumber,
		AgentInfo:         &acp.Implementation{Name: "trellis-scripted-agent", Version: "1"},
		AgentCapabilities: can,
	}, err
}

func modelOption(model string) []acp.SessionConfigOption {
	choices := acp.SessionConfigSelectOptionsUngrouped{{Name: model, Value: acp.SessionConfigValueId(model)}}
	return []acp.SessionConfigOption{{Select: &acp.SessionConfigOptionSelect{
		Id: "model", Name: "Model", Type: "select", CurrentValue: acp.SessionConfigValueId(model),
		Options: acp.SessionConfigSelectOptions{Ungrouped: &choices},
	}}}
}

func (a *agent) open(ctx context.Context, how string, req request) (any, error) {
	s := &session{savedSession: &savedSession{}, opened: how, dir: req.Cwd, servers: req.McpServers, cancel: func() {}}
	if err := req.Meta.Get(extension, &s.spec); err != nil && !errors.Is(err, acp.ErrMetaKeyNotFound) {
		return nil, err
	}
	if how != "new" {
		var err error
		if s.savedSession, err = a.script.loadSession(req.SessionID); errors.Is(err, fs.ErrNotExist) {
			return nil, unknownSession(req.SessionID)
		} else if err != nil {
			return nil, err
		}
	}
	if how == "new" || how == "fork" {
		s.Parent, s.ID, s.Cost = s.ID, "scripted-"+strings.ToLower(rand.Text()[:12]), 0
		if err := a.script.saveSession(s.savedSession); err != nil {
			return nil, fmt.Errorf("saving the session: %w", err)
		}
	}
	if how == "load" {
		for _, t := range s.Turns {
			a.send(ctx, s, acp.UpdateUserMessageText(t.Prompt))
			for _, text := range t.Said {
				a.send(ctx, s, acp.UpdateAgentMessageText(text))
			}
		}
	}
	if !a.script.has("connection") {
		s.servers = nil
	} else if client, err := s.connect(ctx, "trellis"); err == nil { // as real agents do; a step that needs it says what is wrong
		_ = client.Close()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions[s.ID] = s
	return acp.NewSessionResponse{SessionId: acp.SessionId(s.ID), ConfigOptions: modelOption("scripted")}, nil
}

func (a *agent) send(ctx context.Context, s *session, u acp.SessionUpdate) {
	// This fails only when the turn is cancelled or the client has gone, which end the turn anyway.
	_ = a.conn.SendNotification(ctx, acp.ClientMethodSessionUpdate, acp.SessionNotification{SessionId: acp.SessionId(s.ID), Update: u})
}
