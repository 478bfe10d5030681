package notify

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// maxText bounds a prompt or an error in a notification, in bytes.
const maxText = 2000

// Service turns notices into notifications, and sends those of this host's channels. It is safe for concurrent use.
type Service struct {
	triggers.Host
	// Rows are this host's channels.
	Rows map[string]settings.Channel
	// Declared returns the channels of all hosts, by host.
	Declared func() map[string][]protocol.Channel
	// Began is when this host started.
	Began time.Time
	// Dashboard returns the URL that links start with.
	Dashboard func() string
}

// Own returns this host's channels, by name.
func (s *Service) Own() (own []protocol.Channel) {
	for _, name := range slices.Sorted(maps.Keys(s.Rows)) {
		c, _ := read(name, s.Rows[name], s.Values.Secrets) // the host has checked them, if it acts on them
		own = append(own, c.Channel)
	}
	return own
}

// others returns the channels of other hosts. A name comes once for each host that has it.
func (s *Service) others() (all []protocol.Channel) {
	declared := s.Declared()
	for _, host := range slices.Sorted(maps.Keys(declared)) {
		if host != s.ID {
			all = append(all, declared[host]...)
		}
	}
	return all
}

// Announce implements triggers.Notifier. It may be repeated, since a notification's id comes from its notice.
func (s *Service) Announce(ctx context.Context, notices []machine.Notice) error {
	channels := append(s.Own(), s.others()...)
	for _, n := range notices {
		names, err := s.choose(ctx, channels, n)
		if err != nil {
			return err
		} else if len(names) == 0 || (!s.Acts() && !s.leftFor(ctx, n)) {
			continue
		}
		n = s.shorten(ctx, n)
		for _, name := range names {
			if err := s.start(ctx, protocol.Notification{ID: "msg_" + triggers.Digest(name, string(n.Type), n.Key), Channel: name, Notice: n}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Wanted implements triggers.Notifier.
func (s *Service) Wanted(ctx context.Context, notices []machine.Notice) (bool, error) {
	channels := append(s.Own(), s.others()...)
	for _, n := range notices {
		if names, err := s.choose(ctx, channels, n); err != nil || len(names) > 0 {
			return true, err
		}
	}
	return false, nil
}

// leftFor reports whether a host that sends nothing leaves a notice for the next that does: if it is of a run that it
// has only taken over. A question is announced when that host starts, if it is still open.
func (s *Service) leftFor(ctx context.Context, n machine.Notice) bool {
	created, err := s.Runs.Created(ctx, n.Run)
	return n.Type != machine.NoticeQuestion && (err != nil || created.Before(s.Began))
}

// choose returns the channels that want a notice. A child's question or budget counts as its
// ancestors' too. Its end is its parent's business, unless a channel names the child's own workflow.
func (s *Service) choose(ctx context.Context, channels []protocol.Channel, n machine.Notice) (names []string, err error) {
	child, end := strings.HasPrefix(n.Run, machine.ChildMark), n.Type == machine.NoticeFailed || n.Type == machine.NoticeCompleted
	var lineage []string
	for _, c := range channels {
		if !slices.Contains(c.On, n.Type) || slices.Contains(names, c.Name) {
			continue
		}
		wanted := slices.Contains(c.Workflows, n.Workflow) || (c.Workflows == nil && (!child || !end))
		if !wanted && child && !end {
			if lineage == nil {
				if lineage, err = s.Runs.Workflows(ctx, n.Run); err != nil && view.CodeOf(err) != view.CodeNotFound {
					return nil, err
				}
			}
			wanted = slices.ContainsFunc(lineage, func(name string) bool { return slices.Contains(c.Workflows, name) })
		}
		if wanted {
			names = append(names, c.Name)
		}
	}
	return names, nil
}

// shorten returns a notice that is masked and fits in a history. A prompt that cannot be read is no reason to tell nobody.
func (s *Service) shorten(ctx context.Context, n machine.Notice) machine.Notice {
	short := func(text string) string { return clip.Head(s.Values.Secrets.Mask(text), maxText) }
	if !n.Prompt.IsZero() {
		var prompt string
		if raw, err := s.Values.Load(ctx, n.Run, n.Prompt); errors.Join(err, json.Unmarshal(raw, &prompt)) != nil {
			prompt = "(The question cannot be read just now.)"
		}
		n.Prompt = wire.Text(short(prompt))
	}
	n.Title, n.Error = short(n.Title), short(n.Error)
	return n
}

func (s *Service) start(ctx context.Context, n protocol.Notification) error {
	record := n
	record.Prompt, record.Error, record.Approvers = wire.Value{}, "", nil
	// The SDK takes an id that has been used for success.
	_, err := s.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: protocol.NotificationPrefix + n.ID, TaskQueue: protocol.TriggerQueue, StaticSummary: string(n.Type) + " to " + n.Channel,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		Memo:                  map[string]any{protocol.MemoRecord: record},
	}, protocol.NotificationWorkflow, n)
	return err
}

// AnnounceOpen announces the newest page of open questions, which may have been asked while no host had a channel.
func (s *Service) AnnounceOpen(ctx context.Context) error {
	if len(s.Rows) == 0 {
		return nil
	}
	open, err := s.Runs.Requests(ctx, view.RequestQuery{})
	if err != nil {
		return err
	}
	var notices []machine.Notice
	for _, r := range open.Requests {
		notices = append(notices, machine.Notice{
			Type: machine.NoticeQuestion, Key: r.ID, Run: r.RunID, Workflow: r.Workflow, Title: r.RunTitle, Request: r.ID, Prompt: wire.Text(r.Prompt),
			Approvers: r.Approvers,
		})
	}
	return s.Announce(ctx, notices)
}
