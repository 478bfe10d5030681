//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// object is a JSON object.
type object = map[string]any

// move is one reply of the model: text, a tool call, or a stream that never ends.
type move struct {
	text string
	tool string
	args object
	hang bool
	// thenFail is the HTTP status of every request after this one.
	thenFail int
	// thenRefuse is the reply to every request after this one.
	thenRefuse *refusal
	// tokens is the size of the request, if not 1,000. before is called first, and may wait.
	tokens int
	before func()
	// finish is why a reply with no content has ended.
	finish string
}

// refusal is an error as a provider words it.
type refusal struct {
	status int
	header map[string]string
	body   object
}

func (r *refusal) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	for name, value := range r.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r.body)
}

func plainRefusal(status int) *refusal {
	if status == 0 {
		return nil
	}
	kind, message := "api_error", "Internal server error"
	if status == http.StatusUnauthorized {
		kind, message = "authentication_error", "invalid x-api-key"
	}
	return &refusal{status, map[string]string{"Retry-After-Ms": "10"}, object{"type": "error", "error": object{"type": kind, "code": status, "message": message}}}
}

func say(text string) move { return move{text: text} }

// model stands in for a provider. It answers each request of an agent's main thread with the next move.
type model struct {
	t   *testing.T
	url string

	mu        sync.Mutex
	moves     []move
	improvise func(body string) move
	refusal   *refusal
	requests  []string
	served    int
}

func newModel(t *testing.T) *model {
	m := &model{t: t}
	server := httptest.NewServer(m)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	m.url = server.URL
	return m
}

// play replaces the moves that are left.
func (m *model) play(moves ...move) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moves = moves
}

// otherwise decides the replies once no move is left.
func (m *model) otherwise(decide func(body string) move) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.improvise = decide
}

// failWith answers every request with an HTTP status; zero ends that.
func (m *model) failWith(status int) { m.refuse(plainRefusal(status)) }

func (m *model) refuse(r *refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = r
}

// seen returns the requests that were answered with a move: each one's body, and then its path.
func (m *model) seen() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

func (m *model) last() string {
	seen := m.seen()
	require.NotEmpty(m.t, seen)
	return seen[len(seen)-1]
}

// offered returns the names of the tools in a request, in any of the three APIs.
func offered(body string) (names []string) {
	type tool struct {
		Name                        string
		FunctionDeclarations, Tools []struct{ Name string }
	}
	var req struct {
		Tools []tool
		Input []struct{ Tools []tool }
	}
	_ = json.NewDecoder(strings.NewReader(body)).Decode(&req)
	for _, item := range req.Input {
		req.Tools = append(req.Tools, item.Tools...)
	}
	for _, t := range req.Tools {
		names = append(names, t.Name)
		for _, f := range append(t.FunctionDeclarations, t.Tools...) {
			names = append(names, f.Name)
		}
	}
	return names
}

func (m *model) next(body string) (mv move, id string, refused *refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.served++
	switch mv, refused = say("Unscripted."), m.refusal; {
	case refused != nil:
	case len(offered(body)) == 0 || strings.Contains(body, "generate a very short title"): // a request on the side, such as for a title
		mv = say("Title")
	default:
		m.requests = append(m.requests, body)
		if len(m.moves) > 0 {
			mv, m.moves = m.moves[0], m.moves[1:]
		} else if m.improvise != nil {
			mv = m.improvise(body)
		}
		m.refusal = cmp.Or(mv.thenRefuse, plainRefusal(mv.thenFail))
	}
	mv.tokens = cmp.Or(mv.tokens, 1000)
	return mv, fmt.Sprint(m.served), refused
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var events func(move, string) []object
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		events = anthropicEvents
	case strings.HasSuffix(path, ":streamGenerateContent"):
		events = geminiEvents
	case strings.HasSuffix(path, "/responses"):
		events = responsesEvents
	default:
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	mv, id, refused := m.next(string(body) + r.URL.Path)
	if refused != nil {
		refused.write(w)
		return
	} else if mv.before != nil {
		mv.before()
	}
	w.Header().Set("Content-Type", "text/event-stream")
	if mv.hang {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	}
	for _, e := range events(mv, id) {
		if kind, ok := e["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(e))
	}
}

func encode(v any) string {
	raw, _ := json.Marshal(v)
	return string(raw)
}

func anthropicEvents(mv move, id string) []object {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": mv.text}, cmp.Or(mv.finish, "end_turn")
	if mv.tool != "" {
		block = object{"type": "tool_use", "id": "toolu_" + id, "name": mv.tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(mv.args)}, "tool_use"
	}
	return []object{
		{"type": "message_start", "message": object{
			"id": "msg_" + id, "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []any{},
			"usage": object{"input_tokens": mv.tokens, "output_tokens": 1},
		}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": 100}},
		{"type": "message_stop"},
	}
}

func geminiEvents(mv move, _ string) []object {
	part := object{"text": mv.text}
	if mv.tool != "" {
		part = object{"functionCall": object{"name": mv.tool, "args": mv.args}}
	}
	return []object{{
		"candidates":    []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": cmp.Or(mv.finish, "STOP")}},
		"usageMetadata": object{"promptTokenCount": mv.tokens, "candidatesTokenCount": 100, "totalTokenCount": mv.tokens + 100},
	}}
}

func responsesEvents(mv move, id string) []object {
	events := []object{{"type": "response.created", "response": object{"id": "resp_" + id}}}
	// Codex's models call its tools from JavaScript.
	item := object{"type": "custom_tool_call", "id": "ctc_" + id, "call_id": "call_" + id, "name": "exec", "input": "text(await tools." + mv.tool + "(" + encode(mv.args) + "))"}
	if mv.tool == "" {
		item = object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []object{{"type": "output_text", "text": mv.text}}}
		events = append(events,
			object{"type": "response.output_item.added", "item": object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []any{}}},
			object{"type": "response.output_text.delta", "delta": mv.text})
	}
	return append(events,
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": object{
			"id": "resp_" + id, "usage": object{"input_tokens": mv.tokens, "output_tokens": 100, "total_tokens": mv.tokens + 100},
		}})
}
