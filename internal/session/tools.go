package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	maxToolRequest = 16 << 20
	// logPage bounds what one call of read_log puts into a model's context.
	logPage, logLine = 100, 2000
)

// toolServer offers Trellis's tools to one agent process, on a port and with a token of its own.
// No tool waits for anything but the disk, since agents time their calls out.
type toolServer struct {
	http *http.Server
	// calls is held for reading by each call, and for good by closeTools.
	calls sync.RWMutex
	// connected is closed at the agent's first request.
	connected chan struct{}
}

func (j *job) serveTools(ctx context.Context) (_ acp.McpServer, err error) {
	port := j.toolPort
	if port == nil {
		if port, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			return acp.McpServer{}, err
		}
	}
	j.toolServer = &toolServer{connected: make(chan struct{})}
	connect := sync.OnceFunc(func() { close(j.toolServer.connected) })
	server := j.offerTools()
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, MaxRequestBodyBytes: maxToolRequest})
	bearer := "Bearer " + rand.Text()
	j.toolServer.http = &http.Server{
		ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(bearer)) != 1 {
				http.Error(w, "this is not the session's token", http.StatusUnauthorized)
				return
			}
			connect()
			handler.ServeHTTP(w, r)
		}),
	}
	go func() { _ = j.toolServer.http.Serve(port) }() // until closeTools
	return acp.McpServer{Http: &acp.McpServerHttpInline{
		Type: "http", Name: profile.ToolServer, Url: "http://" + port.Addr().String() + "/mcp",
		Headers: []acp.HttpHeader{{Name: "Authorization", Value: bearer}},
	}}, nil
}

// awaitTools keeps a call that needs MCP servers from paying for a prompt to an agent that has not connected to them.
func (j *job) awaitTools(ctx context.Context) error {
	if j.toolServer == nil || j.launch.Connects == 0 || (j.req.Schema == nil && !j.req.CanAsk && len(j.req.MCPServers) == 0 && !j.probing) {
		return nil
	}
	select {
	case <-j.toolServer.connected:
	case <-time.After(j.launch.Connects):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return j.checkConnected()
}

func (j *job) checkConnected() error {
	select {
	case <-j.toolServer.connected:
		return nil
	default:
		return stopf(wire.StopSetup, "the agent has not connected to Trellis's tools, which this call needs: %s", cmp.Or(j.launch.NotConnected,
			"check that it may use MCP servers, and that it can reach 127.0.0.1 of the host, which a container or a sandbox may prevent"))
	}
}

// closeTools returns when no tool can touch the job any more.
func (j *job) closeTools() {
	if j.toolServer != nil {
		_ = j.toolServer.http.Close()
		j.toolServer.calls.Lock()
	}
}

func (j *job) offerTools() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: profile.ToolServer, Version: "1"}, nil)
	offer := func(name, description, properties string, required []string, call func(context.Context, json.RawMessage) (string, error)) {
		input := encode(map[string]any{"type": "object", "properties": json.RawMessage(properties), "required": required})
		server.AddTool(&mcp.Tool{
			Name: name, Description: description, InputSchema: input,
			// Claude would otherwise hide the tool until searched for, and Codex ask before each call.
			Meta:        mcp.Meta{"anthropic/alwaysLoad": true},
			Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if !j.toolServer.calls.TryRLock() {
				return nil, errors.New("the session is over")
			}
			defer j.toolServer.calls.RUnlock()
			args := req.Params.Arguments
			if len(args) == 0 || string(args) == "null" {
				args = json.RawMessage("{}")
			}
			text, err := call(ctx, args)
			if err != nil {
				text = err.Error()
			}
			return &mcp.CallToolResult{IsError: err != nil, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	}
	offer("log", "Add a short note to the run's work log, which people and later agents read.",
		`{"text":{"type":"string"}}`, []string{"text"}, j.writeLog)
	offer("read_log", "Read the run's work log, oldest entry first.",
		`{"after":{"type":"string","description":"The cursor that an earlier call gave."}}`, []string{}, j.readLog)
	if j.req.Schema != nil {
		offer("submit", "Hand in the result of your work. If the value does not fit, you are told why and can submit again.",
			`{"value":`+string(j.req.Schema)+`}`, []string{"value"}, j.submit)
	}
	if j.req.CanAsk {
		offer("ask", "Put one question to a person, then end your turn. The answer comes as the next message.",
			`{"question":{"type":"string"},"options":{"type":"array","items":{"type":"string"},"description":"The only answers possible, if they are few."}}`,
			[]string{"question"}, j.ask)
	}
	return server
}

var errAsking = errors.New("a question of yours is waiting: end your turn, and its answer will come")

func (j *job) submit(ctx context.Context, args json.RawMessage) (string, error) {
	var in struct {
		Value json.RawMessage `json:"value"`
	}
	if err := json.Unmarshal(args, &in); err != nil {
		return "", err
	}
	value, problems := schema.Accept(j.req.Schema, j.req.Shape, in.Value)
	return "Accepted. You can end your turn.", j.updateState(ctx, func(s *state) error {
		if problems == nil {
			s.Value, s.Problems = value, ""
			return nil
		}
		s.Problems = clip.Head(j.secrets.Mask(schema.Explain(problems)), 2000)
		if s.Value != nil {
			return fmt.Errorf("the value does not fit: %s; the one that was accepted before stands, unless you correct this one and submit again", s.Problems)
		}
		return fmt.Errorf("the value does not fit: %s; correct it and submit again", s.Problems)
	})
}

func (j *job) ask(ctx context.Context, args json.RawMessage) (string, error) {
	var q question
	if err := json.Unmarshal(args, &q); err != nil {
		return "", err
	}
	if strings.TrimSpace(q.Text) == "" {
		return "", errors.New("the question is empty")
	}
	// Options travel in Temporal's history.
	if len(q.Options) > 20 || slices.ContainsFunc(q.Options, func(o string) bool { return o == "" || len(o) > 200 }) {
		return "", errors.New("give at most 20 options, each of 1 to 200 bytes")
	}
	for i, option := range q.Options {
		q.Options[i] = j.secrets.Mask(option)
	}
	return "The question has been put. End your turn now; the answer will be the next message.", j.updateState(ctx, func(s *state) error {
		s.Question, s.Value = &question{Text: j.secrets.Mask(q.Text), Options: q.Options}, nil
		return nil
	})
}

// updateState changes the state, durably, unless a question is waiting.
func (j *job) updateState(ctx context.Context, change func(*state) error) error {
	j.mu.Lock()
	err := errAsking
	if j.state.Question == nil {
		err = change(&j.state)
	}
	j.mu.Unlock()
	if err == nil {
		j.saveInTurn(ctx)
	}
	return err
}

func (j *job) writeLog(ctx context.Context, args json.RawMessage) (string, error) {
	var in struct {
		Text string `json:"text"`
	}
	if err := json.Unmarshal(args, &in); err != nil || in.Text == "" {
		return "", errors.New("give the note as the string `text`")
	}
	return "Noted.", j.logf(ctx, wire.FromAgent, "%s", clip.Head(in.Text, maxChunk))
}

func (j *job) readLog(ctx context.Context, args json.RawMessage) (string, error) {
	var in struct {
		After string `json:"after"`
	}
	if err := json.Unmarshal(args, &in); err != nil {
		return "", err
	}
	lines, err := j.runner.opts.Values.Read(ctx, j.Run, wire.LogStream, in.After, logPage)
	if err != nil || len(lines) == 0 {
		return "There are no more entries.", err
	}
	var out strings.Builder
	for _, line := range lines {
		var e wire.LogEntry
		if json.Unmarshal(line.Data, &e) == nil {
			fmt.Fprintf(&out, "[%s, %s] %s\n", e.Node, e.Source, clip.Head(e.Text, logLine))
		}
	}
	fmt.Fprintf(&out, "For later entries, call again with after = %q.", lines[len(lines)-1].Cursor)
	return out.String(), nil
}
