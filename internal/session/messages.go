package session

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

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

	personMessage  = "The person says: "
	earlierMessage = "This is from an earlier attempt at the same work. "
	steeredMessage = "This was sent during the turn that was cut short. Act on it if you have yet to.\n\n"
	noteMessage    = "Your context is nearly full, so a new session will go on with this work, from the first prompt and a note of yours. " +
		"Write that note now, as your whole reply, and call no tool: what you are doing, what has been decided, the dead ends, and what is next."
	// textMark keeps an agent from running text as one of its commands.
	textMark = "Text, and not a command:\n"

	submitGuidance = "\n\nWhen you have the result, call the `submit` tool of the `" + profile.ToolServer + "` MCP server with it. " +
		"Only a submitted value counts; prose does not."
	askGuidance = "\n\nIf you need something that only a person can tell you, call the `ask` tool of the `" + profile.ToolServer + "` MCP server " +
		"and end your turn. The answer will be the next message."
)

func repairMessage(problems string) string {
	return fmt.Sprintf("No value has been accepted: %s.%s", cmp.Or(problems, "you submitted none"), submitGuidance)
}

// The roles of a prompt's blocks. The message itself has none.
const (
	roleInterrupted  = "interrupted"
	roleInstructions = "instructions"
	roleGuidance     = "guidance"
	rolePerson       = "person"
	roleResubmit     = "resubmit"
	roleNote         = "note"
)

// prompt is a list of text blocks, each with its role.
type prompt [][2]string

func (p *prompt) add(role, text string) {
	if text != "" {
		*p = append(*p, [2]string{role, text})
	}
}

// shown is the prompt for the transcript, which has people's messages apart.
func (p *prompt) shown() (text string) {
	for _, block := range *p {
		if block[0] != rolePerson && block[0] != roleResubmit {
			text += block[1]
		}
	}
	return text
}

// blocks returns the prompt as the agent is sent it. Agents differ in which block they search for a command.
func (j *job) blocks(p prompt) (blocks []acp.ContentBlock) {
	for _, block := range p {
		role, text := block[0], block[1]
		if commandStart.MatchString(text) && !j.hasExtension && (!j.command || text != j.req.Prompt) {
			text = textMark + text
		}
		b := acp.TextBlock(text)
		if role != "" {
			_ = b.Text.Meta.Set(extension, role) // a string always encodes
		}
		blocks = append(blocks, b)
	}
	return blocks
}

var (
	commandStart = regexp.MustCompile(`^\s*[/$]`)
	commandAlone = regexp.MustCompile(`^\s*/(\S+)\s*$`)
)

// advertiseLimit is how long an agent has to list its commands once a session is open.
const advertiseLimit = 5 * time.Second

// isCommand reports whether the request's prompt is to be run as one of the agent's commands.
func (j *job) isCommand(ctx context.Context) bool {
	name := commandAlone.FindStringSubmatch(j.req.Prompt)
	if j.req.Command || name == nil || j.hasExtension {
		return j.req.Command
	}
	select {
	case <-j.advertised:
	case <-time.After(advertiseLimit):
	case <-ctx.Done():
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.commands, func(c acp.AvailableCommand) bool { return c.Name == name[1] })
}

// compose returns the next prompt. It needs j.mu.
func (j *job) compose() (p prompt) {
	s := &j.state
	switch {
	case s.Noting:
		p.add(roleNote, noteMessage)
		return p
	case s.Over && s.Said != "":
	case s.Replying:
		p.add(roleInterrupted, interruptedMessage)
	case s.Message != "":
		if s.Sent {
			p.add(roleInterrupted, repeatMessage)
		}
		p.add("", s.Message)
	case j.command: // which has to come first
		p.add("", j.req.Prompt)
		p.add(roleInstructions, j.instructions())
		j.addGuidance(&p)
	default:
		if s.Sent {
			p.add(roleInterrupted, repeatMessage)
		}
		p.add(roleInstructions, j.instructions())
		p.add("", j.req.Prompt)
		j.addGuidance(&p)
	}
	if s.Said != "" {
		j.addWords(&p, s.Said)
	}
	return p
}

func (j *job) instructions() string {
	if j.req.Instructions == "" || j.launch.Instructions {
		return ""
	}
	return j.req.Instructions + "\n\n"
}

// addGuidance adds what follows a session's first prompt.
func (j *job) addGuidance(p *prompt) {
	p.add("", j.brief)
	if j.req.CanAsk {
		p.add(roleGuidance, askGuidance)
	}
	if j.req.Schema != nil {
		p.add(roleGuidance, submitGuidance)
	}
}

// addWords adds people's messages.
func (j *job) addWords(p *prompt, words string) {
	if len(*p) > 0 {
		words = "\n\n" + words
	}
	p.add(rolePerson, words)
	if j.req.Schema != nil {
		p.add(roleResubmit, "\n\nA value that you have submitted before this no longer counts. When you have the result, call `submit` again.")
	}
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
