package apiclient

import (
	"context"
	"net/http"

	"github.com/trellis-flow/trellis/internal/view"
)

// Schedules lists the schedules.
func (c *Client) Schedules(ctx context.Context) ([]view.Schedule, error) {
	list, err := get[view.ScheduleList](ctx, c, "/schedules")
	return list.Schedules, err
}

// Schedule reads a schedule.
func (c *Client) Schedule(ctx context.Context, name string) (view.Schedule, error) {
	return get[view.Schedule](ctx, c, path("schedules", name))
}

// PutSchedule creates or replaces a schedule.
func (c *Client) PutSchedule(ctx context.Context, name string, spec view.ScheduleSpec) (view.Schedule, error) {
	return call[view.Schedule](ctx, c, http.MethodPut, path("schedules", name), spec)
}

// DeleteSchedule deletes a schedule.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, path("schedules", name), nil)
	return err
}

// RunSchedule makes a tick now.
func (c *Client) RunSchedule(ctx context.Context, name string) (view.Tick, error) {
	return call[view.Tick](ctx, c, http.MethodPost, path("schedules", name, "run"), nil)
}

// PauseSchedule pauses a schedule.
func (c *Client) PauseSchedule(ctx context.Context, name string) (view.Schedule, error) {
	return call[view.Schedule](ctx, c, http.MethodPost, path("schedules", name, "pause"), nil)
}

// ResumeSchedule resumes a schedule.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (view.Schedule, error) {
	return call[view.Schedule](ctx, c, http.MethodPost, path("schedules", name, "resume"), nil)
}

// Deliveries returns a page of deliveries.
func (c *Client) Deliveries(ctx context.Context, q view.DeliveryQuery) (view.DeliveryList, error) {
	return get[view.DeliveryList](ctx, c, "/deliveries"+query(q.Page, "status", string(q.Status)))
}

// Delivery reads a delivery.
func (c *Client) Delivery(ctx context.Context, id string) (view.Delivery, error) {
	return get[view.Delivery](ctx, c, path("deliveries", id))
}

// RetryDelivery has a delivery tried again.
func (c *Client) RetryDelivery(ctx context.Context, id string) (view.Delivery, error) {
	return call[view.Delivery](ctx, c, http.MethodPost, path("deliveries", id, "retry"), nil)
}

// Notifications lists the channels, and the notifications that are failing.
func (c *Client) Notifications(ctx context.Context) (view.Notifications, error) {
	return get[view.Notifications](ctx, c, "/notifications")
}

// TestChannel sends a test notification.
func (c *Client) TestChannel(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, path("notifications", name, "test"), nil)
	return err
}
