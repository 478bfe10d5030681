package logging_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/logging"
)

const unruly = "a\x1b[2J\x1b]0;title\x07\r\b\u009b\u202eb"

func TestCleanKeepsTextAndDropsControls(t *testing.T) {
	assert.Equal(t, "ab", logging.Clean(unruly))
	assert.Equal(t, "é 名字 👩‍💻\n\tx\uFFFD", logging.Clean("é 名字 👩‍💻\n\tx\x9b"))

	encoded, err := json.Marshal(unruly)
	require.NoError(t, err)
	safe := logging.CleanJSON(string(encoded))
	assert.Equal(t, safe, logging.Clean(safe))
	assert.JSONEq(t, string(encoded), safe)
}

func TestConsoleLinesCarryNoControls(t *testing.T) {
	var out strings.Builder
	log := zerolog.New(logging.Console(&out, false))
	log.Info().Str(unruly, unruly).Strs("list", []string{unruly}).Err(errors.New(unruly)).Msg(unruly)
	assert.Contains(t, out.String(), `ab error=ab ab=ab list=["ab"]`)
}

func TestTheSDKLogsThroughZerolog(t *testing.T) {
	var out strings.Builder
	log, err := logging.New(&out, "")
	require.NoError(t, err)
	sdk := logging.Temporal(log)
	sdk.Info("Started Worker")
	sdk.Warn("slow", "WorkflowID", "r1", "RunID", "e1", "ActivityID", "t3-7", "Error", errors.New("why"), "Attempt", 2, "odd")
	var line map[string]any
	require.NoError(t, json.Unmarshal([]byte(out.String()), &line))
	delete(line, "time")
	assert.Equal(t, map[string]any{
		"level": "warn", "component": "temporal", "message": "slow", "run": "r1", "Error": "why", "Attempt": 2.0, "extra": "odd",
		"execution": "e1", "task": "t3", "ActivityID": "t3-7",
	}, line)
}
