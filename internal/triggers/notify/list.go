package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
)

// List returns the channels, and the notifications that have not arrived.
func (s *Service) List(ctx context.Context) (view.Notifications, error) {
	list := view.Notifications{Channels: []view.Channel{}}
	for _, c := range append(s.Own(), s.others()...) {
		_, own := s.Rows[c.Name]
		shown := view.Channel{Name: c.Name, On: []string{}, Workflows: c.Workflows, Remote: !own}
		for _, event := range c.On {
			shown.On = append(shown.On, string(event))
		}
		list.Channels = append(list.Channels, shown)
	}
	slices.SortStableFunc(list.Channels, func(a, b view.Channel) int { return strings.Compare(a.Name, b.Name) })
	list.Channels = slices.CompactFunc(list.Channels, func(a, b view.Channel) bool { return a.Name == b.Name })

	since := time.Now().AddDate(0, 0, -7).UTC().Format(time.RFC3339)
	page, err := s.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{PageSize: 100, Query: "WorkflowType = '" + protocol.NotificationWorkflow +
		"' AND (ExecutionStatus = 'Running' OR (ExecutionStatus = 'Failed' AND CloseTime > '" + since + "'))"})
	if err != nil {
		return list, fmt.Errorf("listing notifications: %w", err)
	}
	all := make([]view.Notification, len(page.GetExecutions()))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i, info := range page.GetExecutions() {
		g.Go(func() (err error) {
			if all[i], err = s.present(ctx, info); triggers.Gone(err) {
				return nil
			}
			return err
		})
	}
	err = g.Wait()
	list.Failing = slices.DeleteFunc(all, func(n view.Notification) bool { return n.Error == "" })
	return list, err
}

func (s *Service) present(ctx context.Context, info *workflowpb.WorkflowExecutionInfo) (view.Notification, error) {
	var n protocol.Notification
	id := info.GetExecution().GetWorkflowId()
	found, err := s.Describe(ctx, id, &n)
	if err != nil {
		return view.Notification{}, err
	}
	shown := view.Notification{
		ID: n.ID, Channel: n.Channel, Type: string(n.Type), RunID: n.Run, Workflow: n.Workflow, Title: n.Title, Created: info.GetStartTime().AsTime(),
	}
	unclaimed := "no running host has [notify." + n.Channel + "]"
	if triggers.Open(found) {
		shown.Tries = triggers.Pending(found, unclaimed)
		return shown, nil
	}
	err = s.Client.GetWorkflow(ctx, id, "").Get(ctx, nil)
	if last, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		shown.GivenUp, shown.Tries = true, view.Tries{Count: protocol.MaxTries, Error: last.Message()}
	} else if triggers.Is[*temporal.TimeoutError](err) {
		shown.GivenUp, shown.Error = true, unclaimed
	} else if !triggers.Is[*temporal.WorkflowExecutionError](err) {
		return shown, err
	}
	return shown, nil
}
