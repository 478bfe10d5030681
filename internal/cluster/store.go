// Package cluster is what the hosts of a namespace know of each other: that they
// have one blob store, which workflows each of them serves, and which runs change there.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// A namespace names its store in the memo of a workflow that stays open and never runs: unlike
// the namespace's own metadata, that takes no more rights than a run does. No run can have either id.
const (
	storeWorkflow   = "trellis.Blobs"
	storeWorkflowID = "trellis:blobs"
	storeQueue      = "trellis-blobs"
	storeMemo       = "store"
)

// StoreID identifies a namespace's blob store, by a blob of random bytes that is in no other store.
type StoreID struct {
	Blob string `json:"blob"`
	Size int64  `json:"size"`
	// Location is what the namespace's first host called the store.
	Location string `json:"location"`
}

// Join returns the namespace's StoreID, which it creates if there is none. It fails if store is a different one.
func Join(ctx context.Context, c client.Client, namespace string, store blob.Store, location string) (StoreID, error) {
	storeID, err := findStoreID(ctx, c)
	if err == nil && storeID.Blob == "" {
		storeID, err = createStoreID(ctx, c, store, location)
	}
	if err == nil {
		err = storeID.Check(ctx, store)
	}
	if errors.Is(err, blob.ErrMissing) && location == storeID.Location {
		return storeID, fmt.Errorf("the blob store %s is gone, is not mounted or has been emptied, so this host could not read the runs of Temporal's namespace %s. "+
			"Put it back. If it is lost for good, detach it with: temporal workflow terminate --namespace %[2]s --workflow-id "+storeWorkflowID, location, namespace)
	}
	if errors.Is(err, blob.ErrMissing) {
		return storeID, fmt.Errorf("%s is not the blob store of Temporal's namespace %s, so this host could not read its runs. "+
			"The namespace was set up with the store %s: pass that to --blobs, or use another --namespace. "+
			"If that store is lost for good, detach it from the namespace with: temporal workflow terminate --namespace %[2]s --workflow-id "+storeWorkflowID,
			location, namespace, storeID.Location)
	}
	if err != nil {
		return storeID, fmt.Errorf("checking that %s is the namespace's blob store: %w", location, err)
	}
	return storeID, nil
}

// Check fails unless store can be read and is the namespace's.
func (id StoreID) Check(ctx context.Context, store blob.Store) error {
	_, err := store.Get(ctx, blob.IdentityDir, id.Blob, 0, id.Size)
	return err
}

// findStoreID returns the zero StoreID if there is none.
func findStoreID(ctx context.Context, c client.Client) (storeID StoreID, _ error) {
	found, err := c.DescribeWorkflow(ctx, storeWorkflowID, "")
	if _, none := errors.AsType[*serviceerror.NotFound](err); none {
		return storeID, nil
	}
	if err != nil || found.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return storeID, err
	}
	err = protocol.Converter().FromPayload(found.Memo.GetFields()[storeMemo], &storeID)
	return storeID, err
}

// createStoreID returns another host's if that one was quicker.
func createStoreID(ctx context.Context, c client.Client, store blob.Store, location string) (StoreID, error) {
	if dir, ok := store.(blob.Dir); ok {
		if err := os.MkdirAll(string(dir), 0o700); err != nil {
			return StoreID{}, err
		}
	}
	marker := []byte(rand.Text() + "\n")
	hash, err := store.Put(ctx, blob.IdentityDir, marker)
	if err != nil {
		return StoreID{}, err
	}
	_, err = c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: storeWorkflowID, TaskQueue: storeQueue, WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		Memo:          map[string]any{storeMemo: StoreID{Blob: hash, Size: int64(len(marker)), Location: location}},
		StaticSummary: "names this namespace's blob store; it needs no worker, and stays open",
	}, storeWorkflow)
	if err != nil {
		return StoreID{}, err
	}
	storeID, err := findStoreID(ctx, c)
	if err == nil && storeID.Blob != hash { // it would look like another namespace's
		err = store.Remove(ctx, blob.IdentityDir, hash)
	}
	return storeID, err
}
