package workflows

import (
	"errors"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

func (r *interpreter) serveQueries() error {
	return errors.Join(
		onQuery(r.ctx, protocol.QuerySummary, r.m.Summary),
		onQuery(r.ctx, protocol.QueryDetail, r.m.Detail),
		onQueryWith(r.ctx, protocol.QueryRequests, func(q machine.RequestQuery) []*machine.Request { return q.Select(r.m.Requests) }),
		onQuery(r.ctx, protocol.QueryState, func() *machine.State { return r.m.State }),
		onQueryWith(r.ctx, protocol.QueryTasks, r.m.ListTasks),
		onQueryWith(r.ctx, protocol.QueryEntries, r.m.ListEntries),
		onQuery(r.ctx, protocol.QueryChildren, r.m.ChildIDs),
		onQueryWith(r.ctx, protocol.QueryBudget, r.m.Budget),
		onQueryWith(r.ctx, protocol.QueryPermit, r.m.PermitReply),
		onQueryWith(r.ctx, protocol.QueryMessages, r.m.Messages),
		onQueryWith(r.ctx, protocol.QueryReceipt, func(nonce string) *machine.Receipt {
			if receipt, ok := r.m.Receipt(nonce); ok {
				return &receipt
			}
			return nil
		}),
	)
}

// onQuery keeps the answers out of the blob store, where they would pile up.
func onQuery[R any](ctx workflow.Context, name string, handle func() R) error {
	return workflow.SetQueryHandler(ctx, name, func() (converter.RawValue, error) { return protocol.Inline(handle()) })
}

func onQueryWith[A, R any](ctx workflow.Context, name string, handle func(A) R) error {
	return workflow.SetQueryHandler(ctx, name, func(arg A) (converter.RawValue, error) { return protocol.Inline(handle(arg)) })
}
