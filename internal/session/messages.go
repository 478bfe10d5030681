package session

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/session/profile"
)

// What Trellis itself says to agents. Scripts match on how these begin.
const (
	interruptedMessage = "You were interrupted. Carry on from where you were."
	repeatMessage      = "You were interrupted. In case the last message did not reach you, it follows.\n\n"
	otherCallMessage   = "You were interrupted, and given other work meanwhile. Leave that, and finish what you had begun for this message:\n\n"
	answerMessage      = "The person answered: %s"
	noAnswerMessage    = "Nobody answered your question in time. Go on by your own judgement, and say what you assumed."
	deniedMessage      = "That tool call was not permitted. Go on without it if you can, and otherwise say what is missing."

	submitGuidance = "\n\nWhen you have the result, call the `submit` tool of the `" + profile.ToolServer + "` MCP server with it. " +
		"Only a submitted value counts; prose does not."
	askGuidance = "\n\nIf you need something that only a person can tell you, call the `ask` tool of the `" + profile.ToolServer + "` MCP server " +
		"and end your turn. The answer will be the next message."
)

func repairMessage(problems string) string {
	return fmt.Sprintf("No value has been accepted: %s.%s", cmp.Or(problems, "you submitted none"), submitGuidance)
}

// compose returns the next prompt. It needs j.mu.
func (j *job) compose() (blocks []acp.ContentBlock) {
	// What is not the message itself is marked with its role.
	add := func(role, text string) {
		b := acp.TextBlock(text)
		if role != "" {
			_ = b.Text.Meta.Set(extension, role) // a string always encodes
		}
		blocks = append(blocks, b)
	}
	s := &j.state
	switch {
	case s.Replying:
		add("interrupted", interruptedMessage)
		return blocks
	case s.Sent:
		add("interrupted", repeatMessage)
	}
	if s.Message != "" {
		add("", s.Message)
		return blocks
	}
	if j.req.Instructions != "" && !j.launch.Instructions {
		add("instructions", j.req.Instructions+"\n\n")
	}
	add("", j.req.Prompt)
	if j.req.CanAsk {
		add("guidance", askGuidance)
	}
	if j.req.Schema != nil {
		add("guidance", submitGuidance)
	}
	return blocks
}

func paragraphs(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}

// headline returns the start of a text, fit for one short line.
func headline(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return clip.Head(strings.Join(strings.Fields(strings.ReplaceAll(line, "\x00", " ")), " "), 60)
}
