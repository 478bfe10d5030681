package names

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func TestOnlyAnApproverAnswersAndTheBodyKnowsWhich(t *testing.T) {
	t.Parallel()
	wf := single("w", func(c ctx) (string, error) {
		var first, second string
		if _, err := graph.Ask[bool](c, "Deploy?", graph.Approvers("ana", "cy", "vi"), graph.AnsweredBy(&first)); err != nil {
			return "", err
		}
		_, err := graph.Ask[bool](c, "Really?", graph.AnsweredBy(&second))
		return first + " " + second, err
	})
	h, c := start(t, "", wf), t.Context()
	id := h.submit("bo", "w")
	q := h.Questions(id, 1)[0]
	assert.Equal(t, []string{"ana", "cy", "vi"}, q.Approvers)
	for name, want := range map[string]string{"cy": "", "bo": "Only ana, cy or vi may answer this.", "vi": "Answering needs the role answerer, and yours is viewer."} {
		seen, err := h.as(name).Request(c, q.ID)
		require.NoError(t, err)
		assert.Equal(t, want, seen.CannotAnswer, name)
	}

	refusal(t, h.answer("bo", q, "true"), 403, "only ana, cy or vi may answer")
	refusal(t, h.answer("vi", q, "true"), 403, "")
	_, err := h.API.Answer(c, q.ID, json.RawMessage("true"))
	refusal(t, err, 403, "you are admin")
	// From Temporal's tools, with and without a claim to a name; from a host of the first release; from one that has not checked.
	for _, rest := range []string{``, `, "by": "ana"`, `, "nonce": "old"`, `, "nonce": "lax", "by": "bo"`} {
		h.temporal("signal", id, "--name", "answer", "--input", fmt.Sprintf(`{"request": %q, "value": true%s}`, q.ID, rest))
	}
	require.NoError(t, h.answer("cy", q, "true"))

	q = h.Questions(id, 1)[0]
	h.Restart(wf)
	h.temporal("signal", id, "--name", "answer", "--input", fmt.Sprintf(`{"request": %q, "value": false}`, q.ID))
	assert.Equal(t, `"cy temporal"`, h.Output(id))
	assert.Equal(t, []string{"bo started the run", `cy answered "Deploy?" with true`, `temporal answered "Really?" with false`}, h.acts(id))

	fork, err := h.as("bo").Fork(c, id, "t1", view.Fork{InPlace: true})
	require.NoError(t, err)
	refusal(t, h.answer("bo", h.Questions(fork.ID, 1)[0], "true"), 403, "still open")
}

func TestThoseWhoLoseARaceAreToldWhoWon(t *testing.T) {
	t.Parallel()
	h := start(t, "", single("w", func(c ctx) (string, error) { return graph.Ask[string](c, "Who?") }))
	id := h.submit("ana", "w")
	q, names := h.Questions(id, 1)[0], []string{"ana", "bo", "cy"}
	errs := make([]error, len(names))
	var racers sync.WaitGroup
	for i, name := range names {
		racers.Go(func() { errs[i] = h.answer(name, q, `"`+name+`"`) })
	}
	racers.Wait()
	value := h.Output(id)
	winner := strings.Trim(value, `"`)
	require.NoError(t, errs[slices.Index(names, winner)])
	errs[slices.Index(names, winner)] = h.answer("bo", q, `"after the end"`)

	closed := h.closed(id, 10)
	require.Equal(t, []string{"Who? answered " + winner + " " + value}, outcomes(closed))
	for _, err := range errs {
		assert.Equal(t, closed[0].Closed, refusal(t, err, 409, winner+" answered it with "+value))
	}
	assert.Equal(t, []string{"ana started the run", winner + ` answered "Who?" with ` + value}, h.acts(id))
	_, err := h.API.Request(t.Context(), q.ID)
	refusal(t, err, 404, "not open")
	_, err = h.API.Requests(t.Context(), view.RequestQuery{Closed: true})
	refusal(t, err, 400, "run=ID")
}

func TestClosedRequestsOfATreeArePaged(t *testing.T) {
	t.Parallel()
	h := start(t, "",
		single("top", func(c ctx) (bool, error) {
			if _, err := graph.Ask[bool](c, "Quick?", graph.Within(time.Millisecond)); !errors.Is(err, graph.ErrNoAnswer) {
				return false, err
			}
			return graph.Call[bool](c, "middle", nil)
		}),
		single("middle", func(c ctx) (bool, error) {
			if _, err := graph.Call[bool](c, "leaf", nil); err != nil {
				return false, err
			}
			return graph.Call[bool](c, "leaf", nil)
		}),
		single("leaf", goOn))
	id := h.submit("ana", "top")
	next := func(after view.Request) (q view.Request) {
		h.Until("a leaf asks", func() bool { q = h.Questions(id, 1)[0]; return q.Workflow == "leaf" && q.ID != after.ID })
		return q
	}
	first := next(view.Request{})
	require.NoError(t, h.answer("cy", first, "true"))
	second := next(first)
	h.ok(h.as("bo").Cancel(t.Context(), id))
	h.Ended(id)
	refusal(t, h.answer("cy", second, "true"), 409, "withdrawn")
	h.ok(h.as("bo").Retry(t.Context(), id, view.RetryRun{}))
	require.NoError(t, h.answer("ana", next(second), "true"))
	h.Output(id)

	closed := h.closed(id, 100)
	assert.ElementsMatch(t, []string{"Quick? timed_out", "Quick? timed_out", "Go on? answered cy true", "Go on? withdrawn", "Go on? answered ana true"}, outcomes(closed))
	assert.Equal(t, closed, h.closed(id, 1))
	assert.Equal(t, wire.TimedOut, refusal(t, h.answer("cy", closed[0], "true"), 409, "timed out").Outcome)
	assert.Len(t, h.closed(second.RunID, 100), 2)

	parent := "run:" + h.Run(second.RunID).Parent.RunID
	assert.Equal(t, []string{parent + " started the run", parent + " cancelled the run", parent + " retried the run", `ana answered "Go on?" with true`}, h.acts(second.RunID))
}

func TestARunThatAsksMuchKeepsItsStateSmall(t *testing.T) {
	t.Parallel()
	const questions = 45
	h := start(t, "history_events = 200", single("w", func(c ctx) error {
		for i := range questions {
			if _, err := graph.Ask[string](c, fmt.Sprintf("%d %s", i, strings.Repeat("?", 7000))); err != nil {
				return err
			}
		}
		return nil
	}))
	id := h.submit("ana", "w")
	var asked []view.Request
	for i := range questions {
		if asked = append(asked, h.Questions(id, 1)[0]); i < questions-1 {
			require.NoError(t, h.answer("cy", asked[i], fmt.Sprintf(`"%d"`, i)))
		}
	}
	var reply struct{ QueryResult []machine.State }
	require.NoError(t, json.Unmarshal([]byte(h.Temporal.CLI(t, "workflow", "query", "-w", id, "--type", "state", "-o", "json")), &reply))
	state := reply.QueryResult[0]
	require.Len(t, state.EntryPages, 2)
	assert.Less(t, len(state.Entries), questions/3)
	long := `"` + strings.Repeat("x", 20_000) + `"`
	require.NoError(t, h.answer("bo", asked[questions-1], long))
	h.Ended(id)

	closed := h.closed(id, 7)
	require.Len(t, closed, questions)
	for i, r := range closed {
		assert.Equal(t, asked[i].ID, r.ID)
	}
	assert.Equal(t, long, string(closed[questions-1].Value))
	assert.Len(t, h.acts(id), 1+questions)
	refusal(t, h.answer("bo", asked[3], `"late"`), 409, `cy answered it with "3"`)

	require.NoError(t, os.Remove(filepath.Join(h.Dir, "data", "blobs", id, state.EntryPages[0].Entries.Blob)))
	assert.Contains(t, h.Log(id), "who has answered or acted cannot be read just now: blob is missing")
}
