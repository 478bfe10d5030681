// Package cluster is what the hosts of a namespace know of each other: that they
// have one blob store, which workflows each of them serves, and which runs change there.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// A namespace names its store in the memo of a workflow that stays open and never runs: unlike
// the namespace's own metadata, that takes no more rights than a run does. No run can have either id.
const (
	bondWorkflow = "trellis.Blobs"
	bondID       = "trellis:blobs"
	bondQueue    = "trellis-blobs"
	bondMemo     = "store"
	bondDir      = ".store"
)

// Bond ties a namespace to a blob store, by a blob of random bytes that is in no other.
type Bond struct {
	Blob string `json:"blob"`
	Size int64  `json:"size"`
	// Location is what the namespace's first host called the store.
	Location string `json:"location"`
}

// Join returns the namespace's bond, which it makes if there is none. It fails if that is to another store.
func Join(ctx context.Context, c client.Client, namespace string, store blob.Store, location string) (Bond, error) {
	bond, err := findBond(ctx, c)
	if err == nil && bond.Blob == "" {
		bond, err = makeBond(ctx, c, store, location)
	}
	if err == nil {
		err = bond.Check(ctx, store)
	}
	if errors.Is(err, blob.ErrMissing) {
		return bond, fmt.Errorf("%s is not the blob store of Temporal's namespace %s, so this host could not read its runs. "+
			"The namespace's first host called its store %s: name that store with --blobs, or use another --namespace. "+
			"If that store is lost for good, let the namespace take a new one with: temporal workflow terminate --namespace %[2]s --workflow-id "+bondID,
			location, namespace, bond.Location)
	}
	if err != nil {
		return bond, fmt.Errorf("checking that %s is the namespace's blob store: %w", location, err)
	}
	return bond, nil
}

// Check fails unless store can be read and is the namespace's.
func (b Bond) Check(ctx context.Context, store blob.Store) error {
	_, err := store.Get(ctx, bondDir, b.Blob, 0, b.Size)
	return err
}

// findBond returns the zero Bond if there is none.
func findBond(ctx context.Context, c client.Client) (bond Bond, _ error) {
	found, err := c.DescribeWorkflow(ctx, bondID, "")
	if _, none := errors.AsType[*serviceerror.NotFound](err); none {
		return bond, nil
	}
	if err != nil || found.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return bond, err
	}
	err = protocol.Converter().FromPayload(found.Memo.GetFields()[bondMemo], &bond)
	return bond, err
}

// makeBond returns another host's if that one was quicker.
func makeBond(ctx context.Context, c client.Client, store blob.Store, location string) (Bond, error) {
	mark := []byte(rand.Text() + "\n")
	hash, err := store.Put(ctx, bondDir, mark)
	if err != nil {
		return Bond{}, err
	}
	_, err = c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: bondID, TaskQueue: bondQueue, WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		Memo:          map[string]any{bondMemo: Bond{Blob: hash, Size: int64(len(mark)), Location: location}},
		StaticSummary: "names this namespace's blob store; it needs no worker, and stays open",
	}, bondWorkflow)
	if err != nil {
		return Bond{}, err
	}
	return findBond(ctx, c)
}
