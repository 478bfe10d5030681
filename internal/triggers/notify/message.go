package notify

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// testNotice is the type of the notification that an operator sends to try a channel.
const testNotice machine.NoticeType = "test"

// message is a notification in the format json. Users' programs read it, so its names never change.
type message struct {
	Type      machine.NoticeType `json:"type"`
	RunID     string             `json:"run_id"`
	Workflow  string             `json:"workflow"`
	Title     string             `json:"title"`
	URL       string             `json:"url"`
	RequestID string             `json:"request_id,omitempty"`
	Prompt    string             `json:"prompt,omitempty"`
	Approvers wire.Approvers     `json:"approvers,omitempty"`
	Error     string             `json:"error,omitempty"`
	Schedule  string             `json:"schedule,omitempty"`
	Webhook   string             `json:"webhook,omitempty"`
	Delivery  string             `json:"delivery,omitempty"`
}

func newMessage(n protocol.Notification, dashboard string) message {
	m := message{
		Type: n.Type, RunID: n.Run, Workflow: n.Workflow, Title: n.Title, RequestID: n.Request, Approvers: n.Approvers, Error: n.Error,
		Schedule: n.Trigger.Schedule, Webhook: n.Trigger.Webhook, Delivery: n.Trigger.Delivery,
	}
	_ = json.Unmarshal(n.Prompt.JSON, &m.Prompt) // only a question has one
	switch {
	case n.Request != "":
		m.URL = "/runs/" + n.Run + "?question=" + url.QueryEscape(n.Request)
	case n.Run != "":
		m.URL = "/runs/" + n.Run
	case m.Schedule != "":
		m.URL = "/triggers?tab=schedules"
	case m.Delivery != "":
		m.URL = "/triggers?tab=deliveries&delivery=" + m.Delivery
	default:
		m.URL = "/triggers?tab=notifications"
	}
	m.URL = dashboard + m.URL
	return m
}

func (m message) encode(format string) ([]byte, error) {
	if format == formatJSON {
		return schema.Encode(m)
	}
	text := m.headline()
	if detail := m.Prompt + m.Error; detail != "" {
		text += "\n" + detail
	}
	return schema.Encode(struct {
		Text        string `json:"text"`
		Markup      bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: escapeSlack(text + "\n" + m.URL)})
}

func (m message) headline() string {
	run := "Run " + m.RunID + " of " + m.Workflow
	if m.Title != "" {
		run += " (" + strings.Join(strings.Fields(m.Title), " ") + ")"
	}
	switch {
	case m.Type == testNotice:
		return "This is a test notification from Trellis."
	case m.RunID == "" && m.Schedule != "":
		return "Schedule " + m.Schedule + " could not start a run of " + m.Workflow + ":"
	case m.RunID == "":
		return "A delivery to workflow " + m.Workflow + " has failed:"
	case len(m.Approvers) > 0:
		return run + " asks " + m.Approvers.String() + ":"
	case m.Type == machine.NoticeQuestion:
		return run + " asks:"
	case m.Type == machine.NoticeBudget:
		return run + " needs a larger budget:"
	case m.Type == machine.NoticeFailed:
		return run + " has failed:"
	}
	return run + " has completed."
}

var (
	slackControls = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// broadcast is a mention that other servers which take Slack's format find in plain text.
	broadcast = regexp.MustCompile(`(?i)@(all|channel|everyone|here)\b`)
)

// escapeSlack keeps text from making mentions, or links that hide where they lead.
func escapeSlack(text string) string {
	return broadcast.ReplaceAllString(slackControls.Replace(text), "@\u2060$1")
}
