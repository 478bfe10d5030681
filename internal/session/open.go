package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
)

// startLimit is generous, since agents that start together on a small machine take minutes.
const startLimit = 5 * time.Minute

// extension is Trellis's key in _meta. An agent that has it in its capabilities
// is sent the spec's name and tools under it, and promises to keep to them.
const extension = "trellis"

// openRequest has the parameters of session/new, resume, load and fork.
type openRequest struct {
	Meta       map[string]any  `json:"_meta,omitempty"`
	SessionID  string          `json:"sessionId,omitempty"`
	Cwd        string          `json:"cwd"`
	McpServers []acp.McpServer `json:"mcpServers"`
}

// open brings a new process to the point where it can be prompted.
func (j *job) open(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, unknownError{fmt.Errorf("the agent was not ready after %s", startLimit)})
	defer cancel()
	// An agent that cannot send notices puts its warnings into its prose.
	ours := map[string]any{"session": acp.ClientSessionCapabilities{Notices: &acp.NoticeCapabilities{}}}
	maps.Copy(ours, j.launch.Capabilities)
	hello := &j.hello
	err := j.agent.Call(ctx, acp.AgentMethodInitialize, map[string]any{
		"protocolVersion": acp.ProtocolVersionNumber, "clientInfo": acp.Implementation{Name: "trellis", Version: "1"}, "clientCapabilities": ours,
	}, hello)
	if err != nil {
		return j.openFailure(err, wire.StopSetup, "starting the agent")
	}
	if hello.ProtocolVersion != acp.ProtocolVersionNumber {
		return stopf(wire.StopSetup, "the agent speaks version %d of the Agent Client Protocol, but Trellis needs version %d", hello.ProtocolVersion, acp.ProtocolVersionNumber)
	}
	can := hello.AgentCapabilities
	var steering struct{ Supported bool }
	_ = hello.Meta.Get("steering", &steering) // most have no such key
	j.steers = steering.Supported
	if _, j.hasExtension = can.Meta[extension]; j.hasExtension {
		narrowTools(&j.req)
	}
	if can.SessionCapabilities.Fork == nil {
		j.startAnew(ctx, "the agent cannot fork sessions")
	} else if j.inherited.rewinds && (!j.launch.ForkAt || j.req.ForkAt == "") {
		j.startAnew(ctx, "the original has gone on with it, and the agent cannot go back to a message")
	}
	if err := j.checkCapabilities(can); err != nil {
		return j.refused(err)
	}

	params := openRequest{Meta: map[string]any{}, Cwd: j.state.Dir, McpServers: mcpServers(j.req.MCPServers)}
	maps.Copy(params.Meta, j.launch.Meta)
	if j.hasExtension {
		params.Meta[extension] = map[string]any{"name": j.req.Name, "tools": j.req.Tools}
	}
	if can.McpCapabilities.Http {
		server, err := j.serveTools(ctx)
		if err != nil {
			return fmt.Errorf("serving the agent's tools: %w", err)
		}
		params.McpServers = append(params.McpServers, server)
	}
	opened, err := j.openSession(ctx, can, params)
	if err != nil {
		return err
	}
	if err := j.configure(ctx, opened); err != nil {
		return err
	}
	j.command = j.isCommand(ctx)
	return j.awaitTools(ctx)
}

// callOpen is a call that opens a session. If the agent wants to be logged in first, and the profile knows how, that is done.
func (j *job) callOpen(ctx context.Context, method string, params openRequest, result any) error {
	err := j.agent.Call(ctx, method, params, result)
	if e, ok := errors.AsType[*acp.RequestError](err); !ok || e.Code != codeAuthRequired {
		return err
	}
	for _, login := range j.launch.Logins {
		if slices.ContainsFunc(j.hello.AuthMethods, func(m acp.AuthMethod) bool { return m.Agent != nil && string(m.Agent.Id) == login.Method }) {
			if err := j.agent.Call(ctx, acp.AgentMethodAuthenticate, login, nil); err != nil {
				return err
			} else if login.Effect != "" {
				j.report(ctx, "Logged in by %s; %s", login.Method, login.Effect)
			}
			return j.agent.Call(ctx, method, params, result)
		}
	}
	return err
}

func (j *job) refused(err error) error {
	return stopf(wire.StopSetup, "agent profile %s: %v", j.progress.Profile, err)
}

func resumes(can acp.AgentCapabilities) bool {
	return can.SessionCapabilities.Resume != nil || can.LoadSession
}

// checkCapabilities refuses what neither the launch nor the protocol provides for.
func (j *job) checkCapabilities(can acp.AgentCapabilities) error {
	const noHTTP = "the agent cannot reach MCP servers over HTTP"
	switch req, http := &j.req, can.McpCapabilities.Http; {
	case req.Tools != nil && !j.launch.Tools && !j.hasExtension:
		return profile.Refuse("Tools", "this agent has no way to turn its tools off")
	case req.ForkAt != "" && !j.launch.ForkAt:
		return profile.Refuse("ForkAt", "the agent cannot go back to a message")
	case req.Schema != nil && !http:
		return profile.Refuse("agent.Get", noHTTP)
	case req.CanAsk && !http:
		return profile.Refuse("CanAsk", noHTTP)
	case req.CanAsk && !resumes(can):
		return profile.Refuse("CanAsk", "the agent cannot resume a session")
	case !http && slices.ContainsFunc(req.MCPServers, func(s wire.MCPServer) bool { return s.URL != "" }):
		return profile.Refuse("MCPServers", noHTTP)
	}
	return nil
}

func mcpServers(servers []wire.MCPServer) []acp.McpServer {
	all := []acp.McpServer{}
	for _, s := range servers {
		if s.URL != "" {
			server := &acp.McpServerHttpInline{Type: "http", Name: s.Name, Url: s.URL, Headers: []acp.HttpHeader{}}
			for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
				server.Headers = append(server.Headers, acp.HttpHeader{Name: name, Value: s.Headers[name]})
			}
			all = append(all, acp.McpServer{Http: server})
			continue
		}
		server := &acp.McpServerStdio{Name: s.Name, Command: s.Command[0], Args: s.Command[1:], Env: []acp.EnvVariable{}}
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			server.Env = append(server.Env, acp.EnvVariable{Name: name, Value: s.Env[name]})
		}
		all = append(all, acp.McpServer{Stdio: server})
	}
	return all
}

// openSession resumes, forks or creates the session.
func (j *job) openSession(ctx context.Context, can acp.AgentCapabilities, params openRequest) (opened acp.NewSessionResponse, err error) {
	if id := cmp.Or(j.progress.SessionID, j.req.Resume); id != "" {
		opened, err = j.reopen(ctx, can, params, id)
		end, ok := errors.AsType[*stopError](err)
		switch lost := ok && end.Reason == wire.StopNoSession; {
		case !lost || j.progress.SessionID == "":
			return opened, err
		case !j.state.notReplied() || j.req.Resume != "":
			// This is no fault of the caller's id, and the node's retry can do the work again.
			return opened, stopf(wire.StopError, "after an interruption: %s", end.Message)
		}
		// Agents keep a session only from its first exchange on, so there was nothing to lose.
		j.transcript.notice("The agent no longer has the session %s, in which it had not yet replied; starting a new one", id)
		j.state.next("")
	}

	method, reason, doing, total := acp.AgentMethodSessionNew, wire.StopSetup, "creating a session", 0.0
	if params.SessionID = j.req.Fork; j.req.Fork != "" {
		method, reason, doing = acp.AgentMethodSessionFork, wire.StopNoSession, "forking the session "+j.req.Fork
		if can.SessionCapabilities.Fork == nil {
			return opened, stopf(reason, "%s: agent profile %s cannot fork sessions", doing, j.progress.Profile)
		}
		if j.launch.ForkKeepsCost {
			if total = j.readInfo(j.req.Fork).Reported; total == 0 {
				total = j.prunedTotal(j.req.Fork)
			}
		}
	}
	j.setCostBase(total)
	if err := j.callOpen(ctx, method, params, &opened); err != nil {
		err = j.openFailure(err, reason, doing)
		if end, ok := errors.AsType[*stopError](err); ok && end.Reason == wire.StopNoSession && j.startAnew(ctx, end.Message) {
			return j.openSession(ctx, can, params)
		}
		return opened, err
	}
	if opened.SessionId == "" {
		return opened, stopf(wire.StopSetup, "%s: the agent gave it no id", doing)
	}
	_, _ = j.sessionLock(string(opened.SessionId)).TryLock() // nobody else knows the id yet
	j.transcript.notice("Started the session %s with %s in %s", opened.SessionId, j.progress.Profile, j.state.Dir)
	return opened, nil
}

func (j *job) reopen(ctx context.Context, can acp.AgentCapabilities, params openRequest, id string) (opened acp.NewSessionResponse, err error) {
	doing := "resuming the session " + id
	if !resumes(can) {
		return opened, stopf(wire.StopNoSession, "%s: agent profile %s cannot resume sessions", doing, j.progress.Profile)
	}
	method := acp.AgentMethodSessionLoad
	if can.SessionCapabilities.Resume != nil {
		method = acp.AgentMethodSessionResume
	}
	if info := j.readInfo(id); info.Key != "" && info.Key != j.Key {
		j.setCostBase(info.Reported)
		if j.Continues == nil || info.Key != j.Continues.Key {
			j.repeatPrompt()
		}
	} else if info.Key == "" && j.progress.SessionID == "" {
		j.setCostBase(j.prunedTotal(id))
	}
	var resumed acp.ResumeSessionResponse
	params.SessionID = id
	if err := j.callOpen(ctx, method, params, &resumed); err != nil {
		return opened, j.openFailure(err, wire.StopNoSession, doing)
	}
	j.transcript.notice("Resumed the session %s with %s in %s", id, j.progress.Profile, j.state.Dir)
	return acp.NewSessionResponse{SessionId: acp.SessionId(id), ConfigOptions: resumed.ConfigOptions, Modes: resumed.Modes}, nil
}

// repeatPrompt is for a session that another call has driven. If that was during this one's question
// or back-off, "carry on" or a bare answer would have the agent go on with the other's work.
func (j *job) repeatPrompt() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if s := &j.state; !s.notReplied() {
		recall := otherCallMessage + j.req.Prompt
		s.next(paragraphs(recall, strings.TrimSpace(strings.TrimPrefix(s.Message, recall))))
	}
}

// setCostBase sets the part of the agent's running total that other calls have paid for.
func (j *job) setCostBase(total float64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.saved.Reported = total
}

// configure sets the mode and the model, which a session does not reliably keep from one process to the next.
func (j *job) configure(ctx context.Context, opened acp.NewSessionResponse) error {
	id := opened.SessionId
	if modes := j.launch.Modes; len(modes) > 0 {
		mode := modes[max(0, slices.IndexFunc(modes, func(mode string) bool {
			return opened.Modes != nil && slices.ContainsFunc(opened.Modes.AvailableModes, func(m acp.SessionMode) bool { return string(m.Id) == mode })
		}))]
		if err := j.agent.Call(ctx, acp.AgentMethodSessionSetMode, acp.SetSessionModeRequest{SessionId: id, ModeId: acp.SessionModeId(mode)}, nil); err != nil {
			return j.openFailure(err, wire.StopSetup, "setting the mode "+mode+", which Permissions needs")
		}
	}
	options := opened.ConfigOptions
	if j.req.Model != "" && !j.launch.Model {
		option := modelOption(options)
		if option == nil {
			return j.refused(profile.Refuse("Model", "the agent offers no choice of model"))
		}
		choice := &acp.SetSessionConfigOptionValueId{SessionId: id, ConfigId: option.Id, Value: acp.SessionConfigValueId(j.req.Model)}
		var reply json.RawMessage
		if err := j.agent.Call(ctx, acp.AgentMethodSessionSetConfigOption, acp.SetSessionConfigOptionRequest{ValueId: choice}, &reply); err != nil {
			return j.openFailure(err, wire.StopSetup, "choosing the Model "+j.req.Model)
		}
		var chosen acp.SetSessionConfigOptionResponse
		_ = json.Unmarshal(reply, &chosen) // an agent that does not say has the spec's model
		options = chosen.ConfigOptions
	}
	j.mu.Lock()
	j.progress.SessionID, j.progress.Model = string(id), j.req.Model
	j.noteModel(options)
	j.mu.Unlock()
	j.writeInfo()
	return nil
}
