package session

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/wire"
)

// reply is the main thread's answer to one prompt.
type reply struct {
	// live is false outside a prompt, when updates are history being replayed.
	live bool
	// ctx ends with the turn, which stop cancels.
	ctx  context.Context
	stop context.CancelCauseFunc
	// text has the finished messages, the last of which is lastID. message is the one under way.
	text, lastID string
	message      []byte
	messageID    string
	// spoke says that the model's current turn has begun, and counted that it is in the total.
	spoke, counted bool
	// running counts the turn's unfinished tool calls, and called all since the prompt.
	running, called int
	denied          bool
}

func (r *reply) endMessage() {
	if len(r.message) > 0 {
		r.text, r.lastID, r.message = paragraphs(r.text, string(r.message)), r.messageID, nil
	}
}

// toolCall is what the updates so far have said about an unfinished call.
type toolCall struct {
	Title  string          `json:"title"`
	Name   string          `json:"name,omitempty"`
	Kind   acp.ToolKind    `json:"kind,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	Paths  []string        `json:"paths,omitempty"`
	Output string          `json:"content,omitempty"`
	// Diffs has the changes to files among the content. Output holds their new text too.
	Diffs []fileDiff `json:"diffs,omitempty"`

	parent    string
	announced bool
	// prompted is when the prompt was sent that the call is part of.
	prompted, started time.Time
}

// fileDiff replaces a text in a file, or all of the file if there is no OldText.
type fileDiff struct {
	Path    string  `json:"path"`
	OldText *string `json:"old_text,omitempty"`
	NewText string  `json:"new_text"`
}

// listener takes an agent's messages for as long as its process lives.
type listener struct {
	ctx context.Context
	*job
}

// shownLines is how many of the lines that are not ACP a job puts into the transcript.
const shownLines = 5

// InvalidLine implements acpclient.Handler.
func (l listener) InvalidLine(line []byte) {
	text := strings.TrimSpace(clip.Head(l.secrets.Mask(string(line[:min(len(line), maxChunk)])), 300))
	if text == "" {
		return
	}
	l.log.Debug().Str("line", text).Msg("the agent wrote something that is not ACP")
	l.mu.Lock()
	l.invalidLine, l.invalidLines = text, l.invalidLines+1
	shown := l.invalidLines <= shownLines
	l.mu.Unlock()
	if shown {
		l.transcript.notice("The agent wrote %q, which is not an Agent Client Protocol message", text)
	}
}

// Extension implements acpclient.Handler.
func (l listener) Extension(method string, params json.RawMessage) {
	var update struct {
		AuthStatus struct{ Kind string }
		At         int64
		Message    string
	}
	if json.Unmarshal(params, &update) != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch at := time.UnixMilli(update.At); {
	case method == "_auth/status_update":
		l.loggedOut = update.AuthStatus.Kind == "none"
		wake(l.loginReported)
	case method == "_trellis/retry" && time.Until(at) >= minLimit: // from OpenCode's plugin
		l.reset = at
		l.halt(outageError{update.Message})
	}
}

// Update implements acpclient.Handler.
func (l listener) Update(n acp.SessionNotification) {
	l.mu.Lock()
	l.clock.busy++
	chunks, s := l.apply(n), &l.state
	first := len(chunks) > 0 && replies(chunks[0]) && !s.Noting && (!s.Replying || s.Said != "")
	if first {
		s.Replying, s.Over, s.Said, l.progress.Replied = true, false, "", true
		chunks = append(l.delivered(), chunks...)
	}
	l.mu.Unlock()

	if first {
		l.saveInTurn(l.ctx)
	}
	for _, c := range chunks {
		l.transcript.write(c)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clock.busy--
	l.clock.lastActive = time.Now()
}

// replies reports whether a chunk shows that the model has had the prompt.
// A thought proves nothing: Gemini reports its retries as thoughts, and forgets a message that got no reply.
func replies(c wire.Chunk) bool {
	return c.Tool != "" || (c.Kind == wire.ChunkText && strings.TrimSpace(c.Text) != "")
}

// warningPattern is what Zed's adapter for Codex, which sends no notices, puts into its prose.
var warningPattern = regexp.MustCompile(`^(Falling back from WebSockets to HTTPS transport|Model metadata for \S+ not found)`)

// apply applies an update, and returns what it adds to the transcript. It needs j.mu.
func (j *job) apply(n acp.SessionNotification) []wire.Chunk {
	u, r := n.Update, &j.reply
	if j.progress.SessionID != string(n.SessionId) && r.live {
		return nil
	}
	switch {
	case u.UsageUpdate != nil:
		j.applyUsage(u.UsageUpdate)
	case u.ConfigOptionUpdate != nil:
		j.noteModel(u.ConfigOptionUpdate.ConfigOptions)
	case u.AvailableCommandsUpdate != nil:
		if j.commands == nil {
			defer close(j.advertised)
		}
		j.commands = append([]acp.AvailableCommand{}, u.AvailableCommandsUpdate.AvailableCommands...)
	case u.Notice != nil:
		return []wire.Chunk{{Kind: wire.ChunkNotice, Text: "The agent says: " + paragraphs(u.Notice.Title, *cmp.Or(u.Notice.Description, new("")))}}
	case !r.live:
	case u.AgentMessageChunk != nil && u.AgentMessageChunk.Content.Text != nil:
		m := u.AgentMessageChunk
		c := wire.Chunk{Kind: wire.ChunkText, Text: m.Content.Text.Text, Parent: parentOf(m.Meta)}
		if warningPattern.MatchString(c.Text) {
			c.Kind = wire.ChunkNotice
		} else if c.Parent == "" {
			if m.MessageId != nil && string(*m.MessageId) != r.messageID {
				r.endMessage()
				r.messageID = string(*m.MessageId)
			}
			r.message, r.spoke = append(r.message, c.Text...), true
		}
		return []wire.Chunk{c}
	case u.AgentThoughtChunk != nil && u.AgentThoughtChunk.Content.Text != nil:
		return []wire.Chunk{{Kind: wire.ChunkThought, Text: u.AgentThoughtChunk.Content.Text.Text, Parent: parentOf(u.AgentThoughtChunk.Meta)}}
	case u.ToolCall != nil:
		c := u.ToolCall
		return j.applyTool(acp.ToolCallUpdate{
			ToolCallId: c.ToolCallId, Meta: acp.PatchSet(c.Meta), Title: acp.PatchSet(c.Title), Name: acp.PatchFromPtr(c.Name),
			Kind: acp.PatchSet(c.Kind), Status: acp.PatchSet(c.Status), Content: acp.PatchSet(c.Content),
			Locations: acp.PatchSet(c.Locations), RawInput: acp.PatchSet(c.RawInput), RawOutput: acp.PatchSet(c.RawOutput),
		})
	case u.ToolCallUpdate != nil && j.tools[u.ToolCallUpdate.ToolCallId] != nil:
		c := u.ToolCallUpdate
		return j.applyTool(acp.ToolCallUpdate{
			ToolCallId: c.ToolCallId, Title: c.Title, Name: c.Name, Kind: c.Kind, Status: c.Status, Content: c.Content,
			Locations: c.Locations, RawInput: c.RawInput, RawOutput: c.RawOutput,
		})
	}
	return nil
}

func (j *job) applyUsage(u *acp.SessionUsageUpdate) {
	if u.Size > 0 && u.Used > 0 { // a request that failed reads as none used
		j.progress.Context = wire.Context{Used: u.Used, Size: u.Size}
	}
	var limit struct {
		Status         string
		ResetsAt       int64
		IsUsingOverage bool
	}
	if u.Meta.Get("_claude/rateLimit", &limit) == nil {
		if j.reset = (time.Time{}); limit.Status == "rejected" && !limit.IsUsingOverage {
			j.reset = time.Unix(limit.ResetsAt, 0)
		}
	}
	j.applyCost(u.Cost)
}

func (j *job) applyCost(cost *acp.Cost) {
	switch {
	case cost == nil || cost.Currency != "USD":
	case !j.clock.prompted() && j.Progress.SessionID == "": // what earlier calls spent
		j.saved.Reported = cost.Amount
	default:
		j.addCost(cost.Amount)
		j.host.Note(j.snapshot())
		if limit := j.req.MaxCostUSD; limit > 0 && *j.progress.CostUSD > limit && !j.launch.MaxCost {
			j.halt(j.checkLimits())
		}
	}
}

// parentOf returns the tool call that launched the sub-agent which an update is from, if any.
func parentOf(meta acp.Meta) string {
	var claude struct {
		Parent string `json:"parentToolUseId"`
	}
	_ = meta.Get("claudeCode", &claude) // most updates have no such key
	return claude.Parent
}

func (j *job) applyTool(u acp.ToolCallUpdate) (chunks []wire.Chunk) {
	r, id := &j.reply, string(u.ToolCallId)
	call := j.tools[u.ToolCallId]
	amended := call != nil
	if !amended {
		meta, _ := u.Meta.Value()
		call = &toolCall{parent: parentOf(meta), prompted: j.state.Since, started: time.Now()}
		j.tools[u.ToolCallId] = call
		if call.parent == "" {
			r.endMessage()
			r.spoke, r.running, r.called = true, r.running+1, r.called+1
			j.countTurn()
		}
	}
	call.merge(u, j.secrets)
	// A call is first mentioned while its input is still streaming in.
	status, known := u.Status.Value()
	if !call.announced && (known && status != acp.ToolCallStatusPending || amended && len(call.Input) > len("{}")) {
		call.announced = true
		chunks = append(chunks, wire.Chunk{Kind: wire.ChunkToolCall, Tool: id, Text: call.Title, Input: string(call.Input), Parent: call.parent})
	}
	if status != acp.ToolCallStatusCompleted && status != acp.ToolCallStatusFailed {
		return chunks
	}
	delete(j.tools, u.ToolCallId)
	j.reportTool(u.ToolCallId, call, ToolOutcome(status))
	j.noteWork()
	j.stopIfFull()
	if call.parent == "" {
		if r.running = max(0, r.running-1); r.running == 0 {
			r.spoke, r.counted = false, false
			if limit := j.req.MaxTurns; limit > 0 && j.progress.Turns >= limit && !j.launch.MaxTurns {
				j.halt(j.checkLimits())
			}
		}
	}
	chunks = append(chunks, wire.Chunk{Kind: wire.ChunkToolResult, Tool: id, Text: call.Output, Failed: status == acp.ToolCallStatusFailed, Parent: call.parent})
	return append(chunks, j.explainRefusal(call.Output)...)
}

// countTurn counts the model's current turn once it has called a tool or ended
// well, so that a provider's errors use up none. It needs j.mu.
func (j *job) countTurn() {
	if r := &j.reply; r.spoke && !r.counted {
		r.counted = true
		j.progress.Turns++
	}
}

func (c *toolCall) merge(u acp.ToolCallUpdate, secrets *secret.Set) {
	title, _ := u.Title.Value()
	name, _ := u.Name.Value()
	kind, _ := u.Kind.Value()
	c.Title, c.Name, c.Kind = cmp.Or(title, c.Title), cmp.Or(name, c.Name), cmp.Or(kind, c.Kind)
	if input, _ := u.RawInput.Value(); len(input) > 0 && string(input) != "null" {
		c.Input = input
	}
	if locations, _ := u.Locations.Value(); len(locations) > 0 {
		c.Paths = nil
		for _, l := range locations {
			c.Paths = append(c.Paths, l.Path)
		}
	}
	content, _ := u.Content.Value()
	raw, _ := u.RawOutput.Value()
	var parts []string
	var diffs []fileDiff
	stream := secrets.Stream() // one may lie across two items
	for _, item := range content {
		switch {
		case item.Content != nil && item.Content.Content.Text != nil:
			parts = append(parts, stream.Write(item.Content.Content.Text.Text)+stream.Flush())
		case item.Diff != nil:
			parts = append(parts, item.Diff.Path+":\n"+item.Diff.NewText)
			diffs = append(diffs, fileDiff{item.Diff.Path, item.Diff.OldText, item.Diff.NewText})
		}
	}
	if len(parts) > 0 {
		c.Output, c.Diffs = strings.Join(parts, "\n"), diffs
	} else if len(raw) > 0 && json.Unmarshal(raw, &c.Output) != nil {
		c.Output = string(raw)
	}
}

// masked returns the call as people may see it.
func (c toolCall) masked(secrets *secret.Set) toolCall {
	c.Title, c.Output, c.Paths = secrets.Mask(c.Title), secrets.Mask(c.Output), slices.Clone(c.Paths)
	for i, path := range c.Paths {
		c.Paths[i] = secrets.Mask(path)
	}
	c.Diffs = slices.Clone(c.Diffs)
	for i, d := range c.Diffs {
		if d.OldText != nil {
			d.OldText = new(secrets.Mask(*d.OldText))
		}
		c.Diffs[i] = fileDiff{secrets.Mask(d.Path), d.OldText, secrets.Mask(d.NewText)}
	}
	if input := secrets.Mask(string(c.Input)); input != string(c.Input) {
		if c.Input = json.RawMessage(input); !json.Valid(c.Input) { // the secret was a number, or JSON itself
			c.Input = encode(input)
		}
	}
	return c
}
