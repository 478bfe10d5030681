package api_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/api"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestBranchesThatAskAlikeGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", pollFlow())
	id := h.submit("poll", `["a","b","c"]`)
	byTask := map[string]view.Request{}
	for _, r := range h.asks(id, 3) {
		byTask[r.TaskID] = r
	}
	h.answer(byTask["t4"], `"third"`)
	refused(h.Answer(h.ctx, byTask["t4"].ID, json.RawMessage(`"again"`)))(t, 409, "not open")
	assert.Len(t, must(h.Requests(h.ctx, view.RequestQuery{}))(t).Requests, 2)
	h.answer(byTask["t3"], `"second"`)
	h.answer(byTask["t2"], `"first"`)
	closed := must(h.ClosedRequests(h.ctx, id))(t)
	require.Len(t, closed, 3)
	assert.Equal(t, []string{"t4", "admin", `"third"`}, []string{closed[0].TaskID, closed[0].By, string(closed[0].Value)})
	assert.JSONEq(t, `["a:first","b:second","c:third"]`, string(h.ends(id, machine.Completed).Output))
}

func TestAnAnswerIsRecordedOrRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", formFlow())
	id := h.submit("form", `{"item":"tea","count":1}`)
	r := h.asks(id, 1)[0]
	assert.Equal(t, wire.ModeForm, r.Mode)
	assert.Equal(t, "Amend the order of tea", must(h.Request(h.ctx, r.ID))(t).Prompt)

	fitting := json.RawMessage(`{"item":"tea","count":2}`)
	refused(h.Answer(h.ctx, id+".unasked", fitting))(t, 409, "not open")
	misfit := refused(h.Answer(h.ctx, r.ID, json.RawMessage(`{"item":1,"count":"two"}`)))(t, 422, "still open")
	assert.Len(t, misfit.Problems, 2)

	// Of those who answer at once, through two hosts, one is told that it counted, and it did.
	hosts, long := []*host{h, h.neighbour(api.Options{})}, strings.Repeat("tea", 10_000)
	errs := make([]error, 8)
	var racers sync.WaitGroup
	for i := range errs {
		racers.Go(func() {
			_, errs[i] = hosts[i%2].Answer(h.ctx, r.ID, fmt.Appendf(nil, `{"item":%q,"count":%d}`, long, i))
		})
	}
	racers.Wait()
	var recorded order
	require.NoError(t, json.Unmarshal(h.ends(id, machine.Completed).Output, &recorded))
	assert.Equal(t, long, recorded.Item)
	for i, err := range errs {
		if i == recorded.Count {
			assert.NoError(t, err)
		} else {
			refused(0, err)(t, 409, "not open")
		}
	}

	id = h.submit("form", `{"item":"tea","count":1}`)
	r = h.asks(id, 1)[0]
	must(h.Cancel(h.ctx, id))(t)
	refused(h.Answer(h.ctx, r.ID, fitting))(t, 409, "not open")
	refused(h.Request(h.ctx, r.ID))(t, 404, "not open")
}

func TestTheInboxIsPagedWithinAndAcrossRuns(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", pollFlow())
	var want []view.Request
	for _, n := range []int{1, 1, 1, 4, 1, 2} {
		want = append(h.asks(h.submit("poll", items(n)), n), want...)
	}
	for _, limit := range []int{1, 2, 3, 10} {
		var got []view.Request
		for q := (view.RequestQuery{Page: view.Page{Limit: limit}}); ; {
			list := must(h.Requests(h.ctx, q))(t)
			require.LessOrEqual(t, len(list.Requests), limit)
			if got, q.Token = append(got, list.Requests...), list.NextPageToken; q.Token == "" {
				break
			}
		}
		assert.Equal(t, want, got, "pages of %d", limit)
	}
}

func TestRunsOutliveTheirHostAndTheirWorkflow(t *testing.T) {
	t.Parallel()
	h := newHost(t, "", echoFlow(), pollFlow())
	finished, waiting := h.submit("echo", "7"), h.submit("poll", `["a"]`)
	h.ends(finished, machine.Completed)
	asked := h.asks(waiting, 1)

	h.stop()
	h.start(echoFlow())
	assert.Equal(t, "7", string(h.ends(finished, machine.Completed).Output))
	h.eventually("both runs", func() bool { return len(h.listed(view.RunQuery{})) == 2 })
	h.eventually("the inbox", func() bool { return len(must(h.Requests(h.ctx, view.RequestQuery{}))(t).Requests) == 1 })
	assert.True(t, must(h.Run(h.ctx, waiting))(t).Unregistered)
	assert.Equal(t, asked, h.asks(waiting, 1))
	h.answer(asked[0], `"still here"`)

	require.NoError(t, h.server.Add(h.ctx, pollFlow()))
	run := h.ends(waiting, machine.Completed)
	assert.JSONEq(t, `["a:still here"]`, string(run.Output))
	assert.False(t, run.Unregistered)
}
