package session

import (
	"encoding/json"
	"testing"

	"github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/secret"
)

func TestAPermissionKeepsBothSidesOfADiffMasked(t *testing.T) {
	var update acp.ToolCallUpdate
	require.NoError(t, json.Unmarshal([]byte(`{"toolCallId": "1", "content": [
		{"type": "diff", "path": "a.env", "oldText": "A=hunter2hunter2", "newText": "B=hunter2hunter2"},
		{"type": "diff", "path": "b", "newText": "new"}]}`), &update))
	secrets := secret.New(map[string]secret.Secret{"KEY": {Value: "hunter2hunter2"}})
	var call toolCall
	call.merge(update, secrets)
	call.merge(acp.ToolCallUpdate{}, secrets) // a request may name the call and no more
	assert.JSONEq(t, `[{"path": "a.env", "old_text": "A=[secret KEY]", "new_text": "B=[secret KEY]"}, {"path": "b", "new_text": "new"}]`,
		string(encode(call.masked(secrets).Diffs)))
}
