package webhook

import (
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
)

var validKey = regexp.MustCompile(`^[0-9a-f]{24}$`)

// writeToken adds a digest to a token of Temporal's, which takes a wrong one for a fault of its own.
func writeToken(token []byte) string {
	if len(token) == 0 {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(token) + "." + triggers.Digest(string(token))
}

func readToken(text string) ([]byte, error) {
	encoded, _, _ := strings.Cut(text, ".")
	token, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || writeToken(token) != text {
		return nil, view.Errorf(view.CodeBadRequest, "invalid page token; pass one that this list returned, or leave it out to start from the beginning")
	}
	return token, nil
}

// List returns a page of deliveries.
func (s *Service) List(ctx context.Context, q view.DeliveryQuery) (list view.DeliveryList, _ error) {
	query := "WorkflowType = '" + protocol.DeliveryWorkflow + "' AND ExecutionStatus = 'Running'"
	switch q.Status {
	case "":
	case view.DeliveryPending, view.DeliveryHandled, view.DeliveryFailed:
		query += " AND " + protocol.AttrStatus.GetName() + " = '" + protocol.DeliveryStatus(q.Status).Attribute() + "'"
	default:
		return list, view.Errorf(view.CodeBadRequest, "unknown delivery status %q; use pending, handled or failed", q.Status)
	}
	token, err := readToken(q.Token)
	if err != nil {
		return list, err
	}
	size := 50
	if q.Limit > 0 {
		size = min(q.Limit, 1000)
	}
	page, err := s.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: int32(size), NextPageToken: token})
	if err != nil {
		return list, fmt.Errorf("listing deliveries: %w", err)
	}
	all := make([]view.Delivery, len(page.GetExecutions()))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i, info := range page.GetExecutions() {
		g.Go(func() (err error) {
			var record protocol.DeliveryRecord
			if err := s.Runs.Memo(ctx, info.GetMemo(), protocol.MemoRecord, &record); err != nil {
				return err
			}
			if all[i] = present(record, info.GetStartTime().AsTime()); record.Status != protocol.DeliveryHandled { // the list may be behind
				all[i], _, err = s.get(ctx, record.Key)
			}
			if view.CodeOf(err) == view.CodeNotFound {
				return nil
			}
			return err
		})
	}
	err = g.Wait()
	list.Deliveries = slices.DeleteFunc(all, func(d view.Delivery) bool { return d.ID == "" || (q.Status != "" && d.Status != q.Status) })
	list.NextPageToken = writeToken(page.GetNextPageToken())
	return list, err
}

func present(r protocol.DeliveryRecord, received time.Time) view.Delivery {
	return view.Delivery{
		ID: r.Key, SenderID: r.SenderID, Workflow: r.Workflow, Webhook: r.Webhook, Event: r.Event, Status: view.DeliveryStatus(r.Status),
		Received: received, Tries: view.Tries{Count: r.Tries, Error: r.Error}, RunIDs: append([]string{}, r.Runs...),
	}
}

// Get returns a delivery.
func (s *Service) Get(ctx context.Context, key string) (view.Delivery, error) {
	d, _, err := s.get(ctx, key)
	return d, err
}

func (s *Service) get(ctx context.Context, key string) (_ view.Delivery, retries int, _ error) {
	none := view.Errorf(view.CodeNotFound, "there is no delivery %q; `trellis deliveries` lists those of the last 30 days", key)
	if !validKey.MatchString(key) {
		return view.Delivery{}, 0, none
	}
	var record protocol.DeliveryRecord
	found, err := s.Describe(ctx, protocol.DeliveryPrefix+key, &record)
	if triggers.Gone(err) || (err == nil && !triggers.Open(found)) {
		return view.Delivery{}, 0, none
	} else if err != nil {
		return view.Delivery{}, 0, err
	}
	d := present(record, found.GetWorkflowExecutionInfo().GetStartTime().AsTime())
	if d.Status == view.DeliveryPending {
		d.Tries = triggers.Pending(found, "no host serves workflow "+d.Workflow)
	}
	if d.Status != view.DeliveryHandled {
		submitted, _ := s.submitted(ctx, key) // a store that is away must not hide the delivery
		d.RunIDs = append(slices.DeleteFunc(d.RunIDs, func(id string) bool { return slices.Contains(submitted, id) }), submitted...)
	}
	return d, record.Retries, nil
}

// Retry has a delivery that is not handled tried now, and for another day. It does not wait for the handler.
func (s *Service) Retry(ctx context.Context, key string) (view.Delivery, error) {
	d, before, err := s.get(ctx, key)
	if err == nil && d.Status == view.DeliveryHandled {
		err = view.Errorf(view.CodeConflict, "delivery %s has been handled", key)
	}
	if err == nil {
		err = s.CheckActs()
	}
	if err == nil {
		err = s.Client.SignalWorkflow(ctx, protocol.DeliveryPrefix+key, "", protocol.SignalRetry, struct{}{})
	}
	for retries := before; err == nil && retries == before && d.Status != view.DeliveryHandled; {
		if err = clock.Sleep(ctx, 25*time.Millisecond); err == nil {
			d, retries, err = s.get(ctx, key)
		}
	}
	return d, err
}
