package trellis

import (
	"context"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/cluster"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

// joinTimeout bounds the checks of the blob store with which a host starts.
const joinTimeout = time.Minute

// openStore does no I/O.
func openStore(set *settings.Settings) (blob.Store, error) {
	if strings.HasPrefix(set.Blobs, "s3://") {
		return blob.NewS3(set.Blobs, blob.S3Options(set.S3))
	}
	return blob.Dir(set.Blobs), nil
}

// join makes sure that the blob store works and is the namespace's. It comes before the host takes any work.
func (s *Server) join(ctx context.Context, temporal *connection) (cluster.StoreID, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if bucket, ok := s.store.(*blob.S3); ok {
		if err := bucket.Check(ctx); err != nil {
			return cluster.StoreID{}, err
		}
	}
	return cluster.Join(ctx, temporal.client, temporal.Namespace, s.store, s.settings.Blobs)
}

// apiRegistry shows the workflows of all hosts, and changes those of this one.
type apiRegistry struct {
	*catalog.Catalog
	roster *cluster.Roster
}

func (a apiRegistry) Workflows() []catalog.Workflow { return a.roster.Workflows() }

func (a apiRegistry) Workflow(name string) (catalog.Workflow, bool) { return a.roster.Workflow(name) }

func (a apiRegistry) Source(name string) (view.Source, error) { return a.roster.Source(name) }

func (a apiRegistry) Replace(ctx context.Context, name string, r view.Registration) (catalog.Workflow, error) {
	w, err := a.Catalog.Replace(ctx, name, r)
	return w, a.explain(name, err)
}

func (a apiRegistry) Remove(ctx context.Context, name string, persist bool) (view.Removed, error) {
	removed, err := a.Catalog.Remove(ctx, name, persist)
	return removed, a.explain(name, err)
}

// explain replaces "not found" for a workflow that another host serves.
func (a apiRegistry) explain(name string, err error) error {
	if view.CodeOf(err) == view.CodeNotFound {
		if w, _ := a.roster.Workflow(name); w.Remote {
			return view.Errorf(view.CodeConflict, "workflow %s is served by another host; change it there, or add its target to this host too", name)
		}
	}
	return err
}
