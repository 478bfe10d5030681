package trellis

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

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
	return blob.Mounted{Dir: blob.Dir(set.Blobs)}, nil
}

// join makes sure that the blob store works and is the namespace's. It comes before the host takes any work.
func (s *Server) join(ctx context.Context, temporal *connection) (cluster.StoreID, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	store := s.store
	switch kind := store.(type) {
	case *blob.S3:
		if err := kind.Check(ctx); err != nil {
			return cluster.StoreID{}, err
		}
	case blob.Mounted:
		store = kind.Dir // which may have no tie yet
	}
	return cluster.Join(ctx, temporal.client, temporal.Namespace, store, s.settings.Blobs)
}

// checkStore returns the test of whether the blob store is the namespace's and takes writes.
// Callers share a test that is under way, so that a store which hangs holds one goroutine.
func (s *Server) checkStore(id cluster.StoreID) func(context.Context) error {
	var checks singleflight.Group
	return func(ctx context.Context) error {
		checked := checks.DoChan("", func() (any, error) {
			ctx, cancel := context.WithTimeout(s.life, joinTimeout)
			defer cancel()
			if err := id.Check(ctx, s.store); err != nil {
				return nil, err
			}
			return nil, s.monitor.Probe(ctx, s.dir.HostID)
		})
		select {
		case result := <-checked:
			return result.Err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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

func (a apiRegistry) DeletePool(ctx context.Context, name string, persist bool) error {
	if err := a.roster.CheckPoolUnused(name); err != nil {
		return err
	}
	return a.Catalog.DeletePool(ctx, name, persist)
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
