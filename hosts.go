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
func (s *Server) join(ctx context.Context, temporal *connection) (cluster.Bond, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if bucket, ok := s.store.(*blob.S3); ok {
		if err := bucket.Check(ctx); err != nil {
			return cluster.Bond{}, err
		}
	}
	return cluster.Join(ctx, temporal.client, temporal.Namespace, s.store, s.settings.Blobs)
}

// everywhere is the API's registry: it shows the workflows of all hosts, and changes those of this one.
type everywhere struct {
	*catalog.Catalog
	roster *cluster.Roster
}

func (e everywhere) Workflows() []catalog.Workflow { return e.roster.Workflows() }

func (e everywhere) Workflow(name string) (catalog.Workflow, bool) { return e.roster.Workflow(name) }

func (e everywhere) Source(name string) (view.Source, error) { return e.roster.Source(name) }

func (e everywhere) Replace(ctx context.Context, name string, r view.Registration) (catalog.Workflow, error) {
	w, err := e.Catalog.Replace(ctx, name, r)
	return w, e.explain(name, err)
}

func (e everywhere) Remove(ctx context.Context, name string, persist bool) (view.Removed, error) {
	removed, err := e.Catalog.Remove(ctx, name, persist)
	return removed, e.explain(name, err)
}

// explain keeps a workflow that the API lists from being called unknown.
func (e everywhere) explain(name string, err error) error {
	if view.CodeOf(err) == view.CodeNotFound {
		if w, _ := e.roster.Workflow(name); w.Remote {
			return view.Errorf(view.CodeConflict, "workflow %s is served by another host; change it there, or add its target to this host too", name)
		}
	}
	return err
}
