package names

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

func TestWhereEveryAgentIsConfinedOnlyAnAdminChoosesAnyWorkspace(t *testing.T) {
	t.Parallel()
	listed, other := t.TempDir(), t.TempDir()
	require.NoError(t, os.Mkdir(listed+"/inner", 0o700))
	require.NoError(t, os.Symlink(other, listed+"/link"))
	h := start(t, fmt.Sprintf("[sandbox]\nalways = true\nworkspaces = [%q]\n", listed), single("plain", func(ctx) error { return nil }))
	for _, dir := range []string{"", h.Dir, listed, listed + "/inner"} {
		h.ok(h.as("ana").Submit(t.Context(), "plain", view.Submission{Workspace: dir}))
	}
	for _, dir := range []string{other, listed + "/link", listed + "/..", other + "/absent"} {
		_, err := h.as("ana").Submit(t.Context(), "plain", view.Submission{Workspace: dir})
		refusal(t, err, http.StatusForbidden, "workspaces under [sandbox]")
	}
	h.ok(h.API.Submit(t.Context(), "plain", view.Submission{Workspace: other}))
}
