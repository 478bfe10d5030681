package webhook

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/wire"
)

// maxInlineRecord is the size of a record, beside a request that is inline, up to which a delivery's history needs no blob.
const maxInlineRecord = protocol.PayloadLimit - wire.InlineLimit - 1024

// Prune deletes what the deliveries from before a time have stored, unless they may be tried again, and counts them.
// One that is open stays so, since its id keeps duplicates out.
func (s *Service) Prune(ctx context.Context, before time.Time, dryRun bool) (count int, _ error) {
	names, err := s.Values.Names(ctx)
	if err != nil {
		return 0, err
	}
	for _, id := range names {
		if !strings.HasPrefix(id, protocol.DeliveryPrefix) {
			continue
		}
		var record protocol.DeliveryRecord
		found, err := s.Describe(ctx, id, &record)
		if triggers.Gone(err) { // it may be about to start, or be another namespace's
			continue
		} else if err != nil {
			return count, err
		}
		text, err := json.Marshal(record)
		if err != nil {
			return count, err
		}
		done := !triggers.Open(found) || record.Status == protocol.DeliveryHandled && len(text) <= maxInlineRecord
		if !done || found.GetWorkflowExecutionInfo().GetStartTime().AsTime().After(before) {
			continue
		}
		if !dryRun {
			if err := s.Values.Delete(ctx, id); err != nil {
				return count, err
			}
		}
		count++
	}
	return count, nil
}
