package runs

import (
	"context"
	"errors"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	sdkpb "go.temporal.io/api/sdk/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

func (b *backend) firstEvent(ctx context.Context, e *execution) (*historypb.HistoryEvent, error) {
	return next(b.o.Client.GetWorkflowHistory(ctx, e.run, e.id, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT))
}

// blockedError says why an execution answers no query: its interpreter keeps failing, as it does while its state cannot be stored.
func (b *backend) blockedError(ctx context.Context, e *execution) error {
	cause := "its workflow task keeps failing; see the hosts' logs"
	latest, _ := b.o.Client.WorkflowService().GetWorkflowExecutionHistoryReverse(ctx, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: b.o.Temporal.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: e.run, RunId: e.id}, MaximumPageSize: 20,
	})
	for _, event := range latest.GetHistory().GetEvents() {
		if failure := event.GetWorkflowTaskFailedEventAttributes().GetFailure(); failure != nil {
			cause = failure.GetMessage()
			break
		}
	}
	return view.Errorf(view.CodeUnavailable, "run %s is blocked, and will continue by itself once this is fixed: %s", e.run, cause)
}

// awaitClose returns when e has closed, on whichever host and by whatever means.
func (b *backend) awaitClose(ctx context.Context, e *execution) error {
	_, err := next(b.o.Client.GetWorkflowHistory(ctx, e.run, e.id, true, enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT))
	return err
}

func next(history client.HistoryEventIterator) (*historypb.HistoryEvent, error) {
	if !history.HasNext() {
		return nil, errors.New("the history is empty")
	}
	return history.Next()
}

// encode does for a request made without the SDK what the SDK would: a large payload becomes a reference.
func (b *backend) encode(ctx context.Context, run string, value any) (*commonpb.Payload, error) {
	codec, storage := protocol.Converter(), blob.Payloads(b.o.Values.Store)
	payload, err := codec.ToPayload(value)
	size := proto.Size(payload)
	if err != nil || size < storage.PayloadSizeThreshold {
		return payload, err
	}
	driver := storage.Drivers[0]
	claims, err := driver.Store(converter.StorageDriverStoreContext{
		Context: ctx, Target: converter.StorageDriverWorkflowInfo{WorkflowID: run},
	}, []*commonpb.Payload{payload})
	if err != nil {
		return nil, err
	}
	// The SDK knows a reference only in this encoding.
	reference := &sdkpb.ExternalStorageReference{DriverName: driver.Name(), ClaimData: claims[0].ClaimData}
	payload, err = converter.NewProtoJSONPayloadConverter().ToPayload(reference)
	if err != nil {
		return nil, err
	}
	payload.ExternalPayloads = []*commonpb.Payload_ExternalPayloadDetails{{SizeBytes: int64(size)}}
	return payload, nil
}

// Memo reads one field of the memo of any workflow, and leaves into as it is if there is none.
func (s *Service) Memo(ctx context.Context, memo *commonpb.Memo, key string, into any) error {
	if payload := memo.GetFields()[key]; payload != nil {
		return s.decode(ctx, payload, into)
	}
	return nil
}

// decode reads a payload of a history or a memo, whose references the SDK leaves unresolved.
func (b *backend) decode(ctx context.Context, payload *commonpb.Payload, into any) error {
	codec := protocol.Converter()
	var ref sdkpb.ExternalStorageReference
	if string(payload.GetMetadata()[converter.MetadataMessageType]) != string(proto.MessageName(&ref)) {
		return codec.FromPayload(payload, into)
	}
	if err := converter.NewProtoJSONPayloadConverter().FromPayload(payload, &ref); err != nil {
		return err
	}
	stored, err := blob.Payloads(b.o.Values.Store).Drivers[0].Retrieve(
		converter.StorageDriverRetrieveContext{Context: ctx}, []converter.StorageDriverClaim{{ClaimData: ref.GetClaimData()}})
	if err != nil {
		return err
	}
	return codec.FromPayload(stored[0], into)
}
