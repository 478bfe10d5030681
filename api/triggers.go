package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (s *server) listSchedules(c call, _ nothing) (view.ScheduleList, error) {
	return s.Schedules.List(c.ctx())
}

func (s *server) getSchedule(c call, _ nothing) (view.Schedule, error) {
	return s.Schedules.Get(c.ctx(), c.path("name"))
}

func (s *server) putSchedule(c call, spec view.ScheduleSpec) (view.Schedule, error) {
	if spec.Workflow == "" {
		return view.Schedule{}, errMissing("workflow", `{"workflow": "nightly", "cron": "0 2 * * *"}`)
	}
	return s.Schedules.Put(c.ctx(), c.path("name"), spec)
}

func (s *server) deleteSchedule(c call, _ nothing) (nothing, error) {
	return nothing{}, s.Schedules.Delete(c.ctx(), c.path("name"))
}

func (s *server) runSchedule(c call, _ nothing) (view.Tick, error) {
	return s.Schedules.RunNow(c.ctx(), c.path("name"))
}

func (s *server) pauseSchedule(paused bool) func(call, nothing) (view.Schedule, error) {
	return func(c call, _ nothing) (view.Schedule, error) {
		return s.Schedules.SetPaused(c.ctx(), c.path("name"), paused)
	}
}

func (s *server) listDeliveries(c call, page view.Page) (view.DeliveryList, error) {
	return s.Webhooks.List(c.ctx(), view.DeliveryQuery{Page: page, Status: view.DeliveryStatus(c.QueryParam("status"))})
}

func (s *server) getDelivery(c call, _ nothing) (view.Delivery, error) {
	return s.Webhooks.Get(c.ctx(), c.path("id"))
}

func (s *server) retryDelivery(c call, _ nothing) (view.Delivery, error) {
	return s.Webhooks.Retry(c.ctx(), c.path("id"))
}

func (s *server) listNotifications(c call, _ nothing) (view.Notifications, error) {
	return s.Notifier.List(c.ctx())
}

func (s *server) testChannel(c call, _ nothing) (nothing, error) {
	return nothing{}, s.Notifier.Test(c.ctx(), c.path("channel"))
}

// hookReadTimeout is how long a stranger may take to send a body.
const hookReadTimeout = 30 * time.Second

// hooks serves webhooks. Their own secrets guard them, so it comes before the checks of the site, and they work under a tunnel's name.
func (s *server) hooks(next echo.HandlerFunc) echo.HandlerFunc {
	return func(ec echo.Context) error {
		c, r := call{ec}, ec.Request()
		rest, ok := strings.CutPrefix(r.URL.Path, view.HooksPath)
		if !ok {
			return next(ec)
		}
		c.SetPath(view.HooksPath)
		c.Response().Header().Set("X-Content-Type-Options", "nosniff")
		if r.Method != http.MethodPost {
			c.Response().Header().Set("Allow", http.MethodPost)
			return view.Errorf(view.CodeBadMethod, "a webhook takes only POST")
		}
		tooLarge := view.Errorf(view.CodeTooLarge, "the delivery is over the limit of %d MiB", wire.MaxPluginBody>>20)
		if r.ContentLength > wire.MaxPluginBody {
			return tooLarge
		}
		// A sender that gives up waiting does not send again, so its delivery is stored all the same.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx()), hookReadTimeout+callTimeout)
		defer cancel()
		_ = http.NewResponseController(c.Response()).SetReadDeadline(time.Now().Add(hookReadTimeout)) // a test's recorder has none
		workflow, name, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
		accepted, err := s.Webhooks.Receive(ctx, workflow, name, r.Header, func() ([]byte, error) {
			body, err := c.body(wire.MaxPluginBody)
			if view.CodeOf(err) == view.CodeTooLarge {
				err = tooLarge
			}
			return body, err
		})
		if err != nil {
			return err
		}
		return c.JSON(http.StatusAccepted, accepted)
	}
}
