package session

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The answers to a permission request.
const (
	allow = "allow"
	deny  = "deny"
)

// maxDenied bounds the list in a result. The work log has them all.
const maxDenied = 100

// Permission implements acpclient.Handler.
func (l listener) Permission(req acp.RequestPermissionRequest, answer func(acp.RequestPermissionOutcome)) {
	l.mu.Lock()
	call := *cmp.Or(l.tools[req.ToolCall.ToolCallId], &toolCall{})
	ctx := cmp.Or(l.reply.ctx, l.ctx)
	l.mu.Unlock()
	call.merge(req.ToolCall, l.secrets)
	call = call.masked(l.secrets)
	call.Title = clip.Head(cmp.Or(call.Title, call.Name, "an unnamed tool call"), 500)
	l.asking.Go(func() {
		kinds := []acp.PermissionOptionKind{acp.PermissionOptionKindAllowOnce, acp.PermissionOptionKindAllowAlways}
		switch ok, err := l.decide(ctx, call); {
		case err != nil && ctx.Err() != nil:
			kinds = nil
		case err != nil:
			l.halt(fmt.Errorf("asking for a permission: %w", err))
			kinds = nil
		case !ok:
			kinds = []acp.PermissionOptionKind{acp.PermissionOptionKindRejectOnce, acp.PermissionOptionKindRejectAlways}
			l.mu.Lock()
			l.reply.denied = true
			if len(l.state.Denied) < maxDenied {
				l.state.Denied = append(l.state.Denied, call.Title)
			}
			l.mu.Unlock()
		}
		answer(choose(req.Options, kinds))
	})
}

// choose goes by kind, since agents order their options differently.
func choose(options []acp.PermissionOption, kinds []acp.PermissionOptionKind) acp.RequestPermissionOutcome {
	for _, kind := range kinds {
		if i := slices.IndexFunc(options, func(o acp.PermissionOption) bool { return o.Kind == kind }); i >= 0 {
			return acp.RequestPermissionOutcome{Selected: &acp.RequestPermissionOutcomeSelected{Outcome: "selected", OptionId: options[i].OptionId}}
		}
	}
	return acp.RequestPermissionOutcome{Cancelled: &acp.RequestPermissionOutcomeCancelled{Outcome: "cancelled"}}
}

func (j *job) decide(ctx context.Context, call toolCall) (bool, error) {
	if call.ours() {
		return true, nil
	}
	var verdict string
	source, ok := wire.FromEngine, false
	switch family := call.family(); {
	case j.req.Tools != nil && family != "" && !slices.Contains(j.req.Tools, family):
		verdict = "denied, as the tool is not in the spec's Tools"
	case j.req.Permissions == wire.PermitAllow:
		return true, nil
	case j.req.Permissions == wire.PermitReadOnly && j.req.Tools == nil && (call.Kind == acp.ToolKindRead || call.Kind == acp.ToolKindSearch):
		return true, nil // an agent with Tools asks only about what lies outside its directory
	case j.req.Permissions == wire.PermitDeny || j.req.Permissions == wire.PermitReadOnly:
		verdict = "denied by the spec's Permissions"
	default:
		_ = j.logf(ctx, wire.FromAgent, "%s asks for permission: %s", j.Agent, call.Title)
		answer, err := j.askPermission(ctx, call)
		switch {
		case err != nil:
			_ = j.logf(ctx, wire.FromEngine, "permission request withdrawn, as the agent no longer waits for it: %s", call.Title)
			return false, err
		case answer == allow:
			source, verdict, ok = wire.FromPerson, "allowed", true
		case answer == "":
			verdict = "denied, as nobody answered in time"
		default:
			source, verdict = wire.FromPerson, "denied"
		}
	}
	_ = j.logf(ctx, source, "permission %s: %s", verdict, call.Title)
	j.transcript.notice("Permission %s: %s", verdict, call.Title)
	return ok, nil
}

// narrowTools leaves a read-only session, whose agent can be restricted, no tool that changes anything.
func narrowTools(req *wire.AgentRequest) {
	if req.Permissions != wire.PermitReadOnly {
		return
	}
	req.Tools = slices.DeleteFunc([]wire.AgentTool{wire.ToolRead, wire.ToolSearch}, func(tool wire.AgentTool) bool {
		return req.Tools != nil && !slices.Contains(req.Tools, tool)
	})
}

// askPermission returns "" if the time ran out.
func (j *job) askPermission(ctx context.Context, call toolCall) (answer string, err error) {
	wait := func(n int) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.clock.lastActive = time.Now()
		j.clock.advance(j.clock.lastActive, &j.progress)
		j.clock.waiting += n
	}
	wait(1)
	defer wait(-1)
	detail, _ := schema.Encode(call) // which leaves < and > for a person to read; its one raw part is JSON
	q := choice(fmt.Sprintf("%s asks for permission: %s", j.Agent, call.Title), []string{allow, deny})
	q.Mode, q.Detail, q.Within = wire.ModePermission, wire.Inline(detail), j.req.Within
	reply, err := j.host.Permit(ctx, q)
	if err != nil || reply.Value.IsZero() {
		return "", err
	}
	err = json.Unmarshal(reply.Value.JSON, &answer)
	return answer, err
}

var ownTool = regexp.MustCompile(`^(mcp_+)?` + profile.ToolServer + `[_/.]+(submit|ask|log|read_log)$`)

// ours reports whether the call is to one of Trellis's own tools, which need
// no permission. A command cannot pass for one by its name, having another kind.
func (c *toolCall) ours() bool {
	if c.Kind != "" && c.Kind != acp.ToolKindOther {
		return false
	}
	return ownTool.MatchString(cmp.Or(c.Name, c.Title))
}

// family is the entry of Tools that the call needs, where its kind leaves no doubt.
func (c *toolCall) family() wire.AgentTool {
	switch c.Kind {
	case acp.ToolKindEdit, acp.ToolKindDelete, acp.ToolKindMove:
		return wire.ToolEdit
	case acp.ToolKindExecute:
		return wire.ToolShell
	case acp.ToolKindFetch:
		return wire.ToolWeb
	default:
		return ""
	}
}
