package apiclient

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/trellis-flow/trellis/internal/view"
)

// Health succeeds while the host's process serves.
func (c *Client) Health(ctx context.Context) (view.Health, error) {
	return get[view.Health](ctx, c, "/health")
}

// Ready succeeds while the host can also reach Temporal.
func (c *Client) Ready(ctx context.Context) (view.Health, error) {
	return get[view.Health](ctx, c, "/health/ready")
}

// Workflows lists the registered workflows.
func (c *Client) Workflows(ctx context.Context) ([]view.Workflow, error) {
	list, err := get[view.WorkflowList](ctx, c, "/workflows")
	return list.Workflows, err
}

// Workflow describes a registered workflow.
func (c *Client) Workflow(ctx context.Context, name string) (view.Workflow, error) {
	return get[view.Workflow](ctx, c, path("workflows", name))
}

// Source returns a workflow's code.
func (c *Client) Source(ctx context.Context, name string) (view.Source, error) {
	return get[view.Source](ctx, c, path("workflows", name, "source"))
}

// AddWorkflow loads a target, whose path is read on the host.
func (c *Client) AddWorkflow(ctx context.Context, r view.Registration) (view.Workflow, error) {
	return call[view.Workflow](ctx, c, http.MethodPost, "/workflows", r)
}

// AddOrReplaceWorkflow is AddWorkflow, except that it replaces a workflow that has the same name.
func (c *Client) AddOrReplaceWorkflow(ctx context.Context, r view.Registration) (view.Workflow, error) {
	w, err := call[view.Workflow](ctx, c, http.MethodPost, "/workflows?replace=true", r)
	if view.CodeOf(err) == view.CodeConflict {
		// The first release ignores replace, and gives the name only in these words.
		if _, other := fmt.Sscanf(err.Error(), "a workflow called %s is already registered", &w.Name); other == nil {
			return c.ReplaceWorkflow(ctx, w.Name, r)
		}
	}
	return w, err
}

// ReplaceWorkflow loads new code for a registered workflow.
func (c *Client) ReplaceWorkflow(ctx context.Context, name string, r view.Registration) (view.Workflow, error) {
	return call[view.Workflow](ctx, c, http.MethodPut, path("workflows", name), r)
}

// RemoveWorkflow unregisters a workflow and, with persist, deletes its row from the settings.
func (c *Client) RemoveWorkflow(ctx context.Context, name string, persist bool) (view.Removed, error) {
	return call[view.Removed](ctx, c, http.MethodDelete, path("workflows", name)+"?persist="+strconv.FormatBool(persist), nil)
}

// FreeReserve has a host whose disk is full give up the space that it holds in reserve.
func (c *Client) FreeReserve(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, "/reserve", nil)
	return err
}

// Agents lists the host's agent profiles.
func (c *Client) Agents(ctx context.Context) (view.Agents, error) {
	return get[view.Agents](ctx, c, "/agents")
}

// Pools lists the pools.
func (c *Client) Pools(ctx context.Context) ([]view.Pool, error) {
	list, err := get[view.PoolList](ctx, c, "/pools")
	return list.Pools, err
}

// SetPool creates or resizes a pool.
func (c *Client) SetPool(ctx context.Context, name string, capacity int) (view.Pool, error) {
	return call[view.Pool](ctx, c, http.MethodPut, path("pools", name), view.Capacity{Capacity: &capacity})
}

// DeletePool deletes a pool that nothing uses and, with persist, its row in the settings.
func (c *Client) DeletePool(ctx context.Context, name string, persist bool) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, path("pools", name)+"?persist="+strconv.FormatBool(persist), nil)
	return err
}
