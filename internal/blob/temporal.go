package blob

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/trellis-flow/trellis/internal/protocol"
)

// Payloads has the Temporal SDK keep the engine's own large payloads in a
// store: a long journal, a wide fan-out, a run's state. Every client and
// replayer that touches runs needs it.
func Payloads(store Store) converter.ExternalStorage {
	d := driver{store}
	return converter.ExternalStorage{
		Drivers: []converter.StorageDriver{d}, DriverSelector: d, PayloadSizeThreshold: protocol.PayloadLimit,
	}
}

type driver struct{ store Store }

func (driver) Name() string { return "trellis" }
func (driver) Type() string { return "trellis" }

// SelectDriver leaves the answers to queries inline where Temporal allows it: stored, they would pile up.
func (d driver) SelectDriver(_ converter.StorageDriverSelectContext, p *commonpb.Payload) (converter.StorageDriver, error) {
	if bytes.HasSuffix(p.GetData(), []byte(protocol.InlineMark)) && len(p.GetData()) < 1500<<10 {
		return nil, nil
	}
	return d, nil
}

func (d driver) Store(ctx converter.StorageDriverStoreContext, payloads []*commonpb.Payload) ([]converter.StorageDriverClaim, error) {
	target, ok := ctx.Target.(converter.StorageDriverWorkflowInfo)
	if !ok || target.WorkflowID == "" {
		return nil, errors.New("cannot store a large payload that has no Workflow Id")
	}
	claims := make([]converter.StorageDriverClaim, len(payloads))
	for i, p := range payloads {
		data, err := proto.MarshalOptions{Deterministic: true}.Marshal(p)
		if err != nil {
			return nil, err
		}
		var hash string
		err = ctx.GetLimiter().Permit(ctx.Context, p, func() (err error) {
			hash, err = d.store.Put(ctx.Context, target.WorkflowID, data)
			return err
		})
		if err != nil {
			return nil, err
		}
		claims[i].ClaimData = map[string]string{"run": target.WorkflowID, "blob": hash, "size": strconv.Itoa(len(data))}
	}
	return claims, nil
}

func (d driver) Retrieve(ctx converter.StorageDriverRetrieveContext, claims []converter.StorageDriverClaim) ([]*commonpb.Payload, error) {
	payloads := make([]*commonpb.Payload, len(claims))
	for i, c := range claims {
		size, err := strconv.ParseInt(c.ClaimData["size"], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("reading a payload's reference: %w", err)
		}
		var data []byte
		err = ctx.GetLimiter().Permit(ctx.Context, c, func() (err error) {
			data, err = d.store.Get(ctx.Context, c.ClaimData["run"], c.ClaimData["blob"], 0, size)
			return err
		})
		if err != nil {
			return nil, err
		}
		payloads[i] = new(commonpb.Payload)
		if err := proto.Unmarshal(data, payloads[i]); err != nil {
			return nil, fmt.Errorf("blob %s is damaged: %w", c.ClaimData["blob"], err)
		}
	}
	return payloads, nil
}
