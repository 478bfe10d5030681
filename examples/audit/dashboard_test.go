package audit_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/examples/audit"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

// The host has no agent, so each run ends at the node summarise, with its findings gathered.
func TestTheFindingsAreShownAndTheAuditIsRepeated(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", audit.Workflow)
	checks := func(run string) (names []string) {
		h.Ended(run)
		panel, err := h.API.Panel(t.Context(), "audit", "findings", run)
		require.NoError(t, err)
		require.NotNil(t, panel.Table)
		assert.Equal(t, []string{"check", "where", "message"}, panel.Table.Columns)
		for _, row := range panel.Table.Rows {
			names = append(names, strings.Trim(string(row[0]), `"`))
		}
		return names
	}
	run, err := h.API.Submit(t.Context(), "audit", view.Submission{Workspace: repository(t)})
	require.NoError(t, err)
	assert.Equal(t, []string{"vet", "format"}, checks(run.ID))

	again := func(input string) (view.Invoked, error) {
		return h.API.Invoke(t.Context(), "audit", "audit-again", view.Invocation{RunID: run.ID, Input: json.RawMessage(input)})
	}
	_, err = again(`{"max_lines": -1}`)
	require.ErrorContains(t, err, "max_lines cannot be negative")
	done, err := again(`{"max_lines": 5}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"vet", "format", "size"}, checks(strings.TrimSuffix(strings.TrimPrefix(done.Message, "Started run "), ".")))
}
