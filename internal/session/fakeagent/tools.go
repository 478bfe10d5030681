package fakeagent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/trellis-flow/trellis/internal/clip"
)

// toolUse is a step that shows as a tool call.
type toolUse struct {
	id    acp.ToolCallId
	title string
	kind  acp.ToolKind
	// family is the entry of Spec.Tools that it needs, if any.
	family string
	input  any
	do     func(ctx context.Context) (string, error)
}

func (p *player) useTool(ctx context.Context, st step) error {
	use := p.describe(st, acp.ToolCallId("call-"+rand.Text()[:8]))
	p.send(ctx, p.s, acp.StartToolCall(use.id, use.title, acp.WithStartKind(use.kind), acp.WithStartRawInput(use.input)))
	var output string
	err := p.authorize(ctx, st, use)
	if err == nil {
		output, err = use.do(ctx)
	}
	status := acp.ToolCallStatusCompleted
	if err != nil {
		status, output = acp.ToolCallStatusFailed, output+err.Error()
	}
	p.vars["result"] = strings.TrimSpace(output)
	p.send(ctx, p.s, acp.UpdateToolCall(use.id, acp.WithUpdateStatus(status),
		acp.WithUpdateContent([]acp.ToolCallContent{acp.ToolContent(acp.TextBlock(output))})))
	return ctx.Err()
}

func (p *player) describe(st step, id acp.ToolCallId) toolUse {
	text := p.fill(st.Text)
	switch {
	case st.Write != "":
		name := p.fill(st.Write)
		return toolUse{id, "Write " + name, acp.ToolKindEdit, "edit", map[string]string{"path": name, "content": text}, func(context.Context) (string, error) {
			path := absolute(p.s.dir, name)
			return "", errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666))
		}}
	case st.Run != "":
		return toolUse{id, st.Run, acp.ToolKindExecute, "shell", map[string]string{"command": st.Run}, func(ctx context.Context) (string, error) {
			return p.shell(ctx, st.Run)
		}}
	case st.Subagent != "":
		return toolUse{id, "Sub-agent", acp.ToolKindThink, "delegate", struct{}{}, func(ctx context.Context) (string, error) {
			u := acp.UpdateAgentMessageText(p.fill(st.Subagent))
			err := u.AgentMessageChunk.Meta.Set("claudeCode", map[string]any{"parentToolUseId": id})
			p.send(ctx, p.s, u)
			return text, err
		}}
	case st.Tool != "":
		return toolUse{id, p.fill(st.Tool), acp.ToolKind(cmp.Or(st.Kind, "other")), "", p.fillAll(st.Args), func(context.Context) (string, error) {
			return text, nil
		}}
	}
	name, args := st.Call, st.Args
	switch {
	case st.Submit != nil:
		name, args = "trellis/submit", map[string]any{"value": st.Submit}
		p.s.Submitted = p.fillAll(st.Submit)
	case st.Log != "":
		name, args = "trellis/log", map[string]any{"text": st.Log}
	case st.Ask != "":
		name, args = "trellis/ask", map[string]any{"question": st.Ask}
		if st.Options != nil {
			args["options"] = st.Options
		}
	}
	input := p.fillAll(args)
	return toolUse{id, name, acp.ToolKindOther, "", input, func(ctx context.Context) (string, error) { return p.call(ctx, name, input) }}
}

func (p *player) authorize(ctx context.Context, st step, use toolUse) error {
	if tools := p.s.spec.Tools; tools != nil && use.family != "" && !slices.Contains(tools, use.family) {
		return errors.New("this session has no such tool")
	}
	if !st.Permission {
		return nil
	}
	answer, err := acp.SendRequest[acp.RequestPermissionResponse](p.conn, ctx, acp.ClientMethodSessionRequestPermission, acp.RequestPermissionRequest{
		SessionId: acp.SessionId(p.s.ID),
		ToolCall:  acp.ToolCallUpdate{ToolCallId: use.id},
		// A client that goes by position gets this wrong.
		Options: []acp.PermissionOption{
			{OptionId: "always", Name: "Always allow", Kind: acp.PermissionOptionKindAllowAlways},
			{OptionId: "no", Name: "Reject", Kind: acp.PermissionOptionKindRejectOnce},
			{OptionId: "once", Name: "Allow", Kind: acp.PermissionOptionKindAllowOnce},
		},
	})
	if err == nil && (answer.Outcome.Selected == nil || answer.Outcome.Selected.OptionId != "once") {
		return errors.New("permission denied")
	}
	return err
}

// shell passes the variables in the environment, so that a prompt's text is never run.
func (p *player) shell(ctx context.Context, command string) (string, error) {
	const maxVariable = 100 << 10 // below what exec takes
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Dir, cmd.WaitDelay = p.s.dir, time.Second
	cmd.Env = append(cmd.Environ(), "SCRIPT_DIR="+p.script.dir)
	for name, value := range p.vars {
		cmd.Env = append(cmd.Env, "SCRIPT_"+strings.ToUpper(name)+"="+clip.Head(value, maxVariable))
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (p *player) call(ctx context.Context, name string, args any) (string, error) {
	server, tool, _ := strings.Cut(name, "/")
	client, err := p.s.connect(ctx, server)
	if err != nil {
		return "", err
	}
	defer client.Close()
	result, err := client.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, c := range result.Content {
		if text, ok := c.(*mcp.TextContent); ok {
			out.WriteString(text.Text)
		}
	}
	if result.IsError {
		return "", errors.New(out.String())
	}
	return out.String(), nil
}

func (s *session) connect(ctx context.Context, server string) (*mcp.ClientSession, error) {
	transport, err := transportTo(ctx, server, s.servers, s.dir)
	if err != nil {
		return nil, err
	}
	return mcp.NewClient(&mcp.Implementation{Name: "trellis-scripted-agent", Version: "1"}, nil).Connect(ctx, transport, nil)
}

func transportTo(ctx context.Context, name string, servers []acp.McpServer, dir string) (mcp.Transport, error) {
	for _, s := range servers {
		switch {
		case s.Http != nil && s.Http.Name == name:
			client := &http.Client{Transport: withHeaders(s.Http.Headers)}
			return &mcp.StreamableClientTransport{Endpoint: s.Http.Url, HTTPClient: client, DisableStandaloneSSE: true}, nil
		case s.Stdio != nil && s.Stdio.Name == name:
			cmd := exec.CommandContext(ctx, s.Stdio.Command, s.Stdio.Args...)
			cmd.Dir = dir
			for _, v := range s.Stdio.Env {
				cmd.Env = append(cmd.Environ(), v.Name+"="+v.Value)
			}
			return &mcp.CommandTransport{Command: cmd}, nil
		}
	}
	return nil, fmt.Errorf("this session has no MCP server called %s", name)
}

type withHeaders []acp.HttpHeader

func (headers withHeaders) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for _, h := range headers {
		req.Header.Set(h.Name, h.Value)
	}
	return http.DefaultTransport.RoundTrip(req)
}
