package chaos

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	hookSecret   = "the-secret-of-the-hook"
	triggerEvery = 10 * time.Second
)

const triggerSettings = `
[workflows.triggered]
target = "../triggered/triggered.go:Workflow"

[secrets]
HOOK = { file = "../hook-secret" }

[schedules.often]
workflow = "triggered"
every = "%s"
input = false

[notify.chat]
url = %q
on = ["completed", "failed"]
workflows = ["triggered"]
`

// deliverThroughout sends a delivery now and then, each until both hosts have accepted it. check stops that, and checks what triggers promise.
func (c *cluster) deliverThroughout() (check func()) {
	var sent []string
	pace, stop := context.WithCancel(c.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for clock.Sleep(pace, triggerEvery) == nil {
			id := fmt.Sprint("delivery-", len(sent))
			sent = append(sent, id)
			for _, h := range c.hosts {
				c.deliver(h, id, strings.Repeat("x", len(sent)%2*20_000))
			}
		}
	}()
	return func() {
		stop()
		<-done
		c.checkTriggers(sent)
	}
}

func (c *cluster) deliver(h *host, id, body string) {
	for status := 0; status != http.StatusAccepted && clock.Sleep(c.t.Context(), 250*time.Millisecond) == nil; {
		try, cancel := context.WithTimeout(c.t.Context(), 10*time.Second)
		status, _, _ = hosttest.Deliver(try, *h.url.Load()+"/hooks/triggered/in", []byte(body), hosttest.GitHub(hookSecret, id, "issues", []byte(body))...)
		cancel()
	}
}

func (c *cluster) checkTriggers(sent []string) {
	schedule, err := callAny(c.t.Context(), c, func(ctx context.Context, api *apiclient.Client) (view.Schedule, error) {
		return api.PauseSchedule(ctx, "often")
	})
	require.NoError(c.t, err)
	c.until("every delivery is handled", func() bool {
		list, err := c.nextAPI().Deliveries(c.t.Context(), view.DeliveryQuery{Page: view.Page{Limit: 1000}, Status: view.DeliveryHandled})
		return err == nil && len(list.Deliveries) == len(sent)
	})
	var runs []view.Run
	var titles []string
	c.until("every triggered run has ended, and the chat has been told of it", func() bool {
		list, err := c.nextAPI().AllRuns(c.t.Context(), view.RunQuery{Workflow: "triggered"}, 0)
		runs, titles = list.Runs, nil
		for _, run := range runs {
			if run.Webhook != "" {
				titles = append(titles, run.Title)
			}
		}
		return err == nil && len(titles) >= len(sent) && !slices.ContainsFunc(runs, func(r view.Run) bool { return len(c.chat.Taken(`"run_id":"`+r.ID+`"`)) == 0 })
	})
	assert.ElementsMatch(c.t, sent, titles, "one run for each delivery")
	assert.Empty(c.t, c.chat.Posts(`"type":"failed"`))
	assert.NotEmpty(c.t, schedule.Runs)
	ticks := slices.DeleteFunc(runs, func(r view.Run) bool { return r.Schedule == "" })
	slices.SortFunc(ticks, func(a, b view.Run) int { return strings.Compare(a.ID, b.ID) })
	for i := 1; i < len(ticks); i++ {
		assert.False(c.t, ticks[i].Created.Before(ticks[i-1].Ended), "%s overlaps %s", ticks[i].ID, ticks[i-1].ID)
	}
	c.t.Logf("%d deliveries, %d scheduled runs, %d notifications", len(sent), len(ticks), len(c.chat.Posts()))
}
