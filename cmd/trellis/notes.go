package main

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

// The command keeps two kinds of note in the data directory. Runs depend on neither.

// targetNote holds the target from which a workflow was last run, so that a later host can go on with its runs.
func targetNote(data, workflow string) string {
	return filepath.Join(data, "targets", url.PathEscape(workflow)+".json")
}

// manifestNote holds the manifest of a run that was followed to its end.
func manifestNote(data, run string) string {
	return filepath.Join(data, "manifests", url.PathEscape(run)+".json")
}

func writeNote(path string, v any) error {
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

// remember notes where a workflow of the data directory's server comes from, if it has a target.
func (h *host) remember(ctx context.Context, workflow string) error {
	w, err := h.Workflow(ctx, workflow)
	if view.CodeOf(err) == view.CodeNotFound || (err == nil && w.Target == "") || h.app.namedServer() != "" {
		return nil
	} else if err != nil {
		return err
	}
	// A relative target starts at its server's working directory, which is known only if that is this project's.
	target := loader.Absolute(w.Target)
	if here, _ := filepath.Abs("."); h.own == nil && target != w.Target && here != filepath.Dir(h.settings.Data) {
		return nil
	}
	return writeNote(targetNote(h.settings.Data, workflow), view.Registration{Target: target, Pool: &w.Pool})
}

// recall gives a host that this command started the remembered workflow of a name, unless it has one.
func (h *host) recall(ctx context.Context, workflow string) error {
	if h.own == nil {
		return nil
	}
	if _, err := h.Workflow(ctx, workflow); view.CodeOf(err) != view.CodeNotFound {
		return err
	}
	var note view.Registration
	if data, err := os.ReadFile(targetNote(h.settings.Data, workflow)); err != nil || json.Unmarshal(data, &note) != nil {
		return nil // Then the workflow is as unknown as it was.
	}
	_, err := h.AddWorkflow(ctx, note)
	return err
}
