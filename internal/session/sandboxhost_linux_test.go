package session_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestAKilledHostLosesNoCommitOfASandboxAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	a := faketest.New(t, `[[reply]]
steps = [
  {run = 'echo a > a; git add a; git commit -q -m Before; git init -q inner; git -C inner config core.pager evil'},
  {run = 'cd "$SCRIPT_DIR"; setsid flock held sh -c "trap \"\" TERM; touch waiting; sleep 600" >/dev/null 2>&1 &'},
  {wait = 'go'},
  {run = 'git commit -q --allow-empty -m After'},
]`)
	host := spawn(t, a.Settings()+fmt.Sprintf("[sandbox]\nalways = true\nwrite = [%q]\n", a.Path("")))
	repository := faketest.Repository(t, nil)
	run, err := host.API.Submit(t.Context(), "sessions", view.Submission{Input: []byte(`["work"]`), Workspace: repository})
	require.NoError(t, err)
	host.Until("the agent has committed", func() bool { _, err := os.Stat(a.Path("waiting")); return err == nil })
	require.Equal(t, "Start", faketest.Git(t, repository, "log", "--format=%s"))

	crash(host)
	require.Equal(t, "Before\nStart", faketest.Git(t, repository, "log", "--format=%s"))
	require.NotContains(t, faketest.Git(t, repository+"/inner", "config", "--local", "--list"), "evil")
	held := flock.New(a.Path("held"))
	free, err := held.TryLock()
	require.True(t, free, err)
	require.NoError(t, held.Unlock())

	a.Release("go")
	require.Equal(t, machine.Completed, host.Ended(run.ID).Status)
	require.Equal(t, "After\nBefore\nStart", faketest.Git(t, repository, "log", "--format=%s"))
}
