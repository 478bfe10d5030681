//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/wire"
)

const done = wire.StopEndTurn

func TestEdit(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		req := wire.AgentRequest{Prompt: "Write the file.", Instructions: "Speak like a pirate.", Model: r.model, Permissions: wire.PermitAllow}
		res := r.call(done, req, r.write(r.path("a.txt"), "hello"), say("Written."))
		text, err := os.ReadFile(r.path("a.txt"))
		require.NoError(t, err)
		require.Equal(t, "hello", strings.TrimSpace(string(text)))
		require.Equal(t, "Written.", res.Text)
		require.Equal(t, 2, res.Turns)
		require.Equal(t, r.costs, res.CostUSD != nil && *res.CostUSD > 0)
		req.Resume = res.SessionID
		r.call(done, req, say("Already written."))
		for _, body := range r.api.seen() {
			var fields map[string]json.RawMessage
			require.NoError(t, json.NewDecoder(strings.NewReader(body)).Decode(&fields))
			require.True(t, strings.Contains(string(fields[r.instructed]), req.Instructions), "the instructions reach the model, after a resume too")
			require.True(t, strings.Contains(body, r.modelID), "the model is the one asked for, after a resume too")
		}
		for _, kind := range []wire.ChunkKind{wire.ChunkToolCall, wire.ChunkToolResult, wire.ChunkText} {
			require.True(t, slices.ContainsFunc(r.transcript(), func(c wire.Chunk) bool { return c.Kind == kind }), kind)
		}
	})
}

func TestValueWithOneRepair(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		schema := json.RawMessage(`{"type":"object","properties":{"count":{"type":"integer"}},"required":["count"]}`)
		res := r.call(done, wire.AgentRequest{Prompt: "Count.", Schema: schema},
			r.own("submit", object{"value": object{"count": "three"}}), say("There."),
			r.own("submit", object{"value": object{"count": 3}}), say("Corrected."))
		require.JSONEq(t, `{"count":3}`, string(res.Value))
		require.True(t, strings.Contains(r.api.last(), "No value has been accepted"))
	})
}

func TestQuestion(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.answers = []string{"ultramarine"}
		res := r.call(done, wire.AgentRequest{Prompt: "Paint it.", CanAsk: true},
			r.own("ask", object{"question": "Which colour?"}), say("Waiting."), say("Painted."))
		require.Equal(t, []wire.Exchange{{Question: "Which colour?", Answer: "ultramarine", Answered: true}}, res.Questions)
		require.Equal(t, "Waiting.\n\nPainted.", res.Text)
		require.True(t, strings.Contains(r.api.last(), "ultramarine") && strings.Contains(r.api.last(), "Paint it."))
	})
}

func TestPermissions(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.answers = []string{"allow", "deny"}
		res := r.call(done, wire.AgentRequest{Prompt: "Make two files."}, r.shell("touch allowed"), r.shell("touch denied"), say("One of two."))
		require.FileExists(t, r.path("allowed"))
		require.NoFileExists(t, r.path("denied"))
		require.Len(t, res.Denied, 1)
		require.Contains(t, string(r.asked[1].Detail.JSON), "touch denied")
		require.Equal(t, "One of two.", res.Text)
		require.True(t, slices.ContainsFunc(r.transcript(), func(c wire.Chunk) bool {
			return c.Kind == wire.ChunkToolCall && strings.Contains(c.Text+c.Input, "touch allowed")
		}), "the transcript shows the command")
	})
}

func TestRestrictionHoldsAfterResume(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		req := wire.AgentRequest{Prompt: "Only look.", Tools: []wire.AgentTool{wire.ToolRead}, Permissions: wire.PermitAllow}
		if !r.restricts {
			require.Contains(t, r.call(wire.StopSetup, req).Error, "Tools is not supported")
			return
		}
		req.Resume = r.call(done, req, say("Looked.")).SessionID
		req.Prompt = "Now write."
		res := r.call(done, req, r.write(r.path("a.txt"), "x"), r.shell("touch b.txt"), say("I cannot."))
		require.Equal(t, "I cannot.", res.Text)
		require.NoFileExists(t, r.path("a.txt"))
		require.NoFileExists(t, r.path("b.txt"))
		require.True(t, strings.Contains(r.api.last(), "Looked."), "the history is there")
		for _, body := range r.api.seen() {
			require.Contains(t, offered(body), r.readTool)
			require.NotContains(t, offered(body), r.write("", "").tool)
			require.NotContains(t, offered(body), r.shell("").tool)
		}
	})
}

func TestToolServersOutlastARestriction(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		shop := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
		mcp.AddTool(shop, &mcp.Tool{Name: "stock", Description: "Count."}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Three aardvarks."}}}, nil, nil
		})
		server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return shop }, &mcp.StreamableHTTPOptions{Stateless: true}))
		defer server.Close()
		req := wire.AgentRequest{
			Prompt: "Count.", Schema: json.RawMessage(`{"type":"integer"}`), Permissions: wire.PermitAllow,
			MCPServers: []wire.MCPServer{{Name: "shop", URL: server.URL}},
		}
		if r.restricts {
			req.Tools = []wire.AgentTool{}
		}
		stock := move{tool: strings.Replace(r.ownTool, "trellis", "shop", 1) + "stock", args: object{}}
		res := r.call(done, req, stock, r.own("submit", object{"value": 3}), say("Counted."))
		require.JSONEq(t, "3", string(res.Value))
		require.True(t, strings.Contains(r.api.last(), "Three aardvarks."))

		// Gemini's policy cannot tell servers apart, so its own are kept out in another way.
		if r.name == "gemini" {
			r.profile.Env["GEMINI_CLI_TRUST_WORKSPACE"] = "true" // as the manual says, for a folder with settings
			save(t, r.path(".gemini/settings.json"), encode(object{"mcpServers": object{"own": object{"httpUrl": server.URL}}}))
			for _, tools := range [][]wire.AgentTool{nil, {}} {
				r.call(done, wire.AgentRequest{Prompt: "Hello.", Tools: tools}, say("Hello."))
				require.Equal(t, tools == nil, slices.Contains(offered(r.api.last()), "mcp_own_stock"))
			}
		}
	})
}

func TestReadOnly(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		res := r.call(done, wire.AgentRequest{Prompt: "Only look.", Permissions: wire.PermitReadOnly},
			r.write(r.path("a.txt"), "x"), r.shell("touch b.txt"), say("I cannot."))
		require.Equal(t, "I cannot.", res.Text)
		require.NoFileExists(t, r.path("a.txt"))
		require.NoFileExists(t, r.path("b.txt"))
		require.Equal(t, r.restricts, !slices.ContainsFunc(offered(r.api.last()), func(name string) bool { return name == r.shell("").tool || name == "exec" }))
	})
}

func TestEachFamilyGrantsItsTools(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		if !r.restricts {
			t.Skip("the agent refuses Tools")
		}
		tools := []wire.AgentTool{wire.ToolSearch, wire.ToolEdit, wire.ToolShell, wire.ToolWeb, wire.ToolDelegate}
		r.call(done, wire.AgentRequest{Prompt: "Hello.", Tools: tools, Permissions: wire.PermitAllow}, say("Hello."))
		require.Subset(t, offered(r.api.last()), append(strings.Fields(r.families), r.ownTool+"log"))
		require.NotContains(t, offered(r.api.last()), r.readTool)
	})
}

func TestFork(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		first := r.call(done, wire.AgentRequest{Prompt: "Remember the aardvark."}, say("Noted."))
		fork := wire.AgentRequest{Prompt: "Remember the badger.", Fork: first.SessionID}
		if !r.forks {
			r.call(wire.StopNoSession, fork)
			return
		}
		knows := func() (animals []string) {
			for _, animal := range []string{"aardvark", "badger", "capybara"} {
				if strings.Contains(r.api.last(), animal) {
					animals = append(animals, animal)
				}
			}
			return animals
		}
		forked := r.call(done, fork, say("Noted."))
		require.NotEqual(t, first.SessionID, forked.SessionID)
		require.Equal(t, []string{"aardvark", "badger"}, knows())
		resumed := r.call(done, wire.AgentRequest{Prompt: "Remember the capybara.", Resume: first.SessionID}, say("Noted."))
		require.Equal(t, []string{"aardvark", "capybara"}, knows())
		if r.costs { // each made one request of the same size; the first may have paid for a title too
			require.InDelta(t, *forked.CostUSD, *resumed.CostUSD, *first.CostUSD*0.6)
			require.LessOrEqual(t, *resumed.CostUSD, *first.CostUSD*1.01)
			require.Positive(t, min(*forked.CostUSD, *resumed.CostUSD))
		}

		if fork.ForkAt = first.MessageID; r.forksAt {
			r.call(done, fork, say("Noted."))
			require.Equal(t, []string{"aardvark", "badger"}, knows())
		} else {
			fork.ForkAt = "a-message"
			require.Contains(t, r.call(wire.StopSetup, fork).Error, "ForkAt is not supported")
		}
	})
}

func TestUnknownSession(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.call(wire.StopNoSession, wire.AgentRequest{Prompt: "Go on.", Resume: "0b0e4a52-8f0c-4c61-9d7e-2f3a5b6c7d8e"})
		require.Empty(t, r.api.seen())
	})
}

func TestLimits(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		endless := func() (moves []move) {
			for i := range 30 {
				moves = append(moves, r.shell("touch file"+strconv.Itoa(i)))
			}
			return moves
		}
		req := wire.AgentRequest{Prompt: "Keep going.", MaxTurns: 2, Permissions: wire.PermitAllow}
		first := r.call(wire.StopMaxTurns, req, endless()...)
		require.FileExists(t, r.path("file1"))
		require.NoFileExists(t, r.path("file3"))

		req.MaxTurns, req.MaxCostUSD, req.Resume = 0, 0.012, first.SessionID // a request costs $0.0045
		if !r.limitsCost {
			require.Contains(t, r.call(wire.StopSetup, req).Error, "MaxCostUSD is not supported")
			return
		}
		res := r.call(wire.StopMaxCost, req, endless()...)
		require.InDelta(t, 0.017, *res.CostUSD, 0.005)
	})
}

func TestOutageAndRecovery(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		if r.name == "gemini" { // as the manual says, or it tries for four minutes
			save(t, filepath.Join(r.home, ".gemini/settings.json"), `{"general": {"maxAttempts": 1}}`)
		}
		job := r.job(wire.AgentRequest{Prompt: "Find the aardvark.", Permissions: wire.PermitAllow})
		interrupted := func() {
			o := r.runner.Run(t.Context(), job, r)
			require.Equal(t, wire.SessionInterrupted, o.Kind, o.Error)
			require.Contains(t, o.Error, "the provider is unavailable")
			job.Progress = o.Progress
			job.Interruptions++
			r.api.failWith(0)
		}
		// First before the model has said anything, and then in the middle of its work.
		r.api.failWith(http.StatusInternalServerError)
		interrupted()
		look := r.shell("touch burrow")
		look.thenFail = http.StatusInternalServerError
		r.api.play(look, say("Found."))
		interrupted()

		res := r.finish(job)
		require.Equal(t, "Found.", res.Text, res.Error)
		require.Equal(t, job.Progress.SessionID, res.SessionID)
		require.True(t, strings.Contains(r.api.last(), "touch burrow"), "the model still has its work")
		require.True(t, strings.Contains(r.api.last(), "aardvark"), "the model still has its task")
	})
}

func TestBadKeyFailsAtOnce(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.api.failWith(http.StatusUnauthorized)
		res := r.call(wire.StopSetup, wire.AgentRequest{Prompt: "Hello."})
		require.Equal(t, 1, res.Attempts)
		require.Empty(t, res.Text)
	})
}

// sleeper is a command that stays, and a wait for its process id.
func (r *rig) sleeper() (move, func() int) {
	save(r.t, r.path("sleeper.sh"), "echo $$ > pid; exec sleep 600\n")
	return r.shell("sh sleeper.sh"), func() (pid int) {
		require.Eventually(r.t, func() bool {
			raw, _ := os.ReadFile(r.path("pid"))
			pid, _ = strconv.Atoi(strings.TrimSpace(string(raw)))
			return pid > 0
		}, 3*time.Minute, 20*time.Millisecond)
		require.True(r.t, faketest.Running(pid))
		return pid
	}
}

func TestCancel(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		command, started := r.sleeper()
		r.api.play(command, move{hang: true})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		outcome := make(chan wire.SessionOutcome, 1)
		go func() {
			outcome <- r.runner.Run(ctx, r.job(wire.AgentRequest{Prompt: "Sleep.", Permissions: wire.PermitAllow}), r)
		}()
		pid := started()
		cancel()
		require.Equal(t, wire.SessionInterrupted, (<-outcome).Kind)
		require.False(t, faketest.Running(pid))
	})
}
