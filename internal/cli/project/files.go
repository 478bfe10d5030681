package project

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/view"
)

// The command keeps two kinds of file in the data directory. Runs depend on neither.

// savedTarget is the content of a targetFile.
type savedTarget struct {
	Target string  `json:"target"`
	Pool   *string `json:"pool,omitempty"`
}

// targetFile holds the target from which a workflow was last run, so that a later host can continue its runs.
func targetFile(data, workflow string) string {
	return filepath.Join(data, "targets", url.PathEscape(workflow)+".json")
}

func writeJSON(path string, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	if err := datadir.Create(filepath.Dir(filepath.Dir(path))); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o600)
}

// SaveManifest writes a run's manifest to its datadir.ManifestFile.
func (h *Host) SaveManifest(ctx context.Context, run string) (view.Manifest, error) {
	manifest, err := h.Manifest(ctx, run)
	if err == nil {
		err = writeJSON(datadir.ManifestFile(h.Settings.Data, run), manifest)
	}
	return manifest, err
}

// Serve has the host serve a workflow if it can, and saves the workflow's target for a later host.
func (h *Host) Serve(ctx context.Context, workflow string) error {
	if err := h.restoreTarget(ctx, workflow); err != nil {
		return err
	}
	w, err := h.Workflow(ctx, workflow)
	if view.CodeOf(err) == view.CodeNotFound || (err == nil && w.Target == "") || h.Project.NamedServer() != "" {
		return nil
	} else if err != nil {
		return err
	}
	// A relative target starts at its server's working directory, which is known only if that is this project's.
	target := loader.Absolute(w.Target)
	if here, _ := filepath.Abs("."); h.Own == nil && target != w.Target && here != filepath.Dir(h.Settings.Data) {
		return nil
	}
	return writeJSON(targetFile(h.Settings.Data, workflow), savedTarget{Target: target, Pool: &w.Pool})
}

// restoreTarget gives a host that this command started the workflow of a name from its saved target, unless it has one.
func (h *Host) restoreTarget(ctx context.Context, workflow string) error {
	if h.Own == nil {
		return nil
	}
	if _, err := h.Workflow(ctx, workflow); view.CodeOf(err) != view.CodeNotFound {
		return err
	}
	var saved savedTarget
	if data, err := os.ReadFile(targetFile(h.Settings.Data, workflow)); err != nil || json.Unmarshal(data, &saved) != nil {
		return nil // Then the workflow is as unknown as it was.
	}
	_, err := h.AddWorkflow(ctx, view.Registration{Target: saved.Target, Pool: saved.Pool})
	return err
}
