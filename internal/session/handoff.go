package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	maxHandoffs = 8
	// handoffQuiet is how long a full session that calls no tool may be silent. It is not stopped at once, as it may be giving its last reply.
	handoffQuiet = 2 * time.Second
	// maxRecap bounds each of the start and the end of a transcript that stands in for a note.
	maxRecap = 12 << 10
)

// errFull is the cause with which a turn is cancelled for a handoff.
var errFull = errors.New("the context has passed HandoffAt")

// full reports whether the session is due to hand its work off. It needs j.mu.
func (j *job) full() bool {
	c, s := j.progress.Context, &j.state
	return j.req.HandoffAt > 0 && c.Size > 0 && float64(c.Used) >= j.req.HandoffAt*float64(c.Size) && !s.Noting && s.Value == nil && s.Question == nil
}

// stopIfFull cancels the turn of a full session, unless a tool is running. It needs j.mu.
func (j *job) stopIfFull() {
	if j.reply.live && len(j.tools) == 0 && j.full() {
		j.reply.stop(errFull)
	}
}

func (j *job) checkHandoffs() error {
	if j.state.Handoffs >= maxHandoffs {
		return stopf(wire.StopMaxTokens, "the context is full again after %d handoffs; split the work, or raise HandoffAt", maxHandoffs)
	}
	return nil
}

// handOff leaves the session for a new one. With no note, that is given the transcript. It needs j.mu, or the agent gone.
func (j *job) handOff(ctx context.Context, note string) error {
	c := j.progress.Context
	j.state.Handoffs++
	j.retire(note)
	j.report(ctx, "Handoff %d: the session %s has filled its context (%d of %d tokens), so a new one goes on", j.state.Handoffs, j.progress.SessionID, c.Used, c.Size)
	return errRestart
}

// leaveFullContext makes a handoff of a session that has run out of context before it could write a note.
func (j *job) leaveFullContext(ctx context.Context, err error) error {
	if !errors.Is(err, errOverflow) || j.req.HandoffAt == 0 || (j.state.notReplied() && j.req.Resume == "" && j.req.Fork == "") {
		return err
	}
	if err := j.checkHandoffs(); err != nil {
		return err
	}
	return j.handOff(ctx, "")
}

// retire has the next job start a session, which is given the first prompt, a brief, and all of people's messages.
func (j *job) retire(note string) {
	s := &j.state
	id := j.progress.SessionID
	if id != "" {
		s.Retired = append(s.Retired, id)
	}
	if note != "" {
		s.Note, s.Calls = note, nil
	} else {
		for _, c := range append(j.readInfo(id).Calls, callRef{j.Run, j.Task, j.Key}) {
			if !slices.Contains(s.Calls, c) {
				s.Calls = append(s.Calls, c)
			}
		}
	}
	s.next("")
	s.Noting, s.Taken, s.Said, s.Steered, s.Value, s.Problems, s.MessageID, s.Repairs, s.UnknownErrors = false, 0, "", "", nil, "", "", 0, 0
}

// report tells both the transcript and the work log.
func (j *job) report(ctx context.Context, format string, args ...any) {
	j.transcript.notice(format, args...)
	_ = j.logf(ctx, wire.FromEngine, "%s: %s", j.Agent, fmt.Sprintf(format, args...))
}

// writeBrief returns what follows the first prompt of a session that goes on with another's work.
func (j *job) writeBrief(ctx context.Context) string {
	s := &j.state
	if s.Handoffs+len(s.Failed) == 0 || (s.Note == "" && !j.progress.Replied && len(s.Calls) < 2) {
		return ""
	}
	brief := "\n\nAn earlier session began this work in this directory. Look at the files as they are, and go on from where it stopped."
	if s.Note != "" {
		brief += "\n\nIts note:\n\n" + s.Note
	}
	if recap := j.recap(ctx); recap != "" {
		brief += "\n\nWhat has been said and done so far:\n\n" + recap
	}
	for _, e := range s.Questions {
		if e.Answered {
			brief += fmt.Sprintf("\n\nIt asked a person %q, and the answer was: %s", e.Question, e.Answer)
		}
	}
	if j.req.Schema != nil {
		brief += "\n\nA value that it has submitted does not count, so submit one yourself."
	}
	if len(j.Messages) > 0 {
		brief += "\n\nIt may have acted already on the person's messages that follow."
	}
	return brief
}

// recap returns the prose and the tool calls of the retired sessions, and the prompts of their earlier calls.
func (j *job) recap(ctx context.Context) string {
	var text strings.Builder
	for _, call := range j.state.Calls {
		err := eachChunk(ctx, j.runner.opts.Values, call, func(c wire.Chunk) {
			switch {
			case c.Kind == wire.ChunkText:
				text.WriteString(c.Text)
			case c.Kind == wire.ChunkToolCall:
				fmt.Fprintf(&text, "\n[tool] %s %s\n", clip.Head(c.Text, 200), clip.Head(c.Input, 200))
			case c.Kind == wire.ChunkToolResult && c.Failed:
				fmt.Fprintf(&text, "[failed] %s\n", clip.Head(c.Text, 200))
			case c.Kind == wire.ChunkPrompt && call.Key != j.Key:
				fmt.Fprintf(&text, "\n[earlier prompt] %s\n", c.Text)
			case c.Kind == wire.ChunkMessage:
				fmt.Fprintf(&text, "\n[a person] %s\n", clip.Head(c.Text, 2000))
			case c.Kind == wire.ChunkPrompt:
				text.WriteString("\n")
			}
		})
		j.warn(ctx, err) // the files are there all the same
	}
	all := strings.TrimSpace(text.String())
	if len(all) > 2*maxRecap {
		return clip.Head(all, maxRecap) + "\n\n" + clip.Tail(all, maxRecap)
	}
	return all
}

// eachChunk reads the main thread of a call's transcript.
func eachChunk(ctx context.Context, store blob.Store, call callRef, visit func(wire.Chunk)) error {
	for cursor := ""; ; {
		lines, err := store.Read(ctx, call.Run, wire.TranscriptStream(call.Task), cursor, backlog)
		if err != nil || len(lines) == 0 {
			return err
		}
		for _, line := range lines {
			var c wire.Chunk
			if cursor = line.Cursor; json.Unmarshal(line.Data, &c) == nil && c.Session == call.Key && c.Parent == "" {
				visit(c)
			}
		}
	}
}
