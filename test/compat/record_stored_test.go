//go:build record

package compat

import (
	"os"
	"strconv"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

// store leaves in the data directory what stored_test.go uses, and returns the files of outside.zip.
func (r *recorder) store() fstest.MapFS {
	ctx := r.t.Context()
	r.submit("errand", "parent", "parent")
	r.Until("the parent waits", func() bool { return r.Run("parent").Status == machine.Waiting })
	r.Questions("parent", 1)

	r.submit("errand", "signalled", "signalled")
	for i, word := range []string{"first", "second", large} {
		r.ok(r.API.Signal(ctx, "signalled", view.Signal{Key: "word", ID: strconv.Itoa(i), Value: quoted(word)}))
	}
	r.Questions("signalled", 1)

	// Neither has much to make up, however late it is opened, and no tick of leap's keeps a test from starting another.
	r.ok(r.API.PutSchedule(ctx, "leap", view.ScheduleSpec{
		Workflow: "errand", Input: quoted("leap"), Workspace: "/", Cron: "30 4 29 2 *", Overlap: "allow", CatchUp: "0s",
	}))
	r.ok(r.API.PutSchedule(ctx, "nightly", view.ScheduleSpec{
		Workflow: "errand", Input: quoted("nightly"), Workspace: "/", Cron: "0 2 * * *", Timezone: "Europe/Berlin",
	}))
	r.ok(r.API.PauseSchedule(ctx, "nightly"))
	r.Output(r.runSchedule("nightly").RunID)
	r.Until("the list has the schedules", func() bool {
		return len(r.executions("TemporalNamespaceDivision = 'TemporalScheduler' AND ExecutionStatus = 'Running'")) == 2
	})

	r.Output(r.submit("errand", "paid", "paid"))
	require.NoError(r.t, r.API.Delete(ctx, "paid"))

	r.makeProject()
	r.ok(r.API.Submit(ctx, "notes", view.Submission{ID: "edited", Input: quoted("by the run"), Workspace: project}))
	r.Output("edited")

	ana, err := r.API.AddToken(ctx, view.TokenSpec{Name: "ana", Role: view.RoleAnswerer})
	require.NoError(r.t, err)
	outside := fstest.MapFS{"ana.token": {Data: []byte(ana.Token), Mode: 0o644}}
	for name, file := range snapshot(r.t, project) {
		outside["project/"+name] = file
	}
	return outside
}

func (r *recorder) runSchedule(name string) view.Tick {
	tick, err := r.API.RunSchedule(r.t.Context(), name)
	require.NoError(r.t, err)
	return tick
}

func (r *recorder) makeProject() {
	require.NoError(r.t, os.Mkdir(project, 0o700))
	r.t.Cleanup(func() { _ = os.RemoveAll(project) })
	sh(r.t, project, `git init -q -b main --template= && git config user.name Recorder && git config user.email recorder@example.com &&
		echo committed >notes.txt && git add . && git commit -q -m Begin && echo uncommitted >>notes.txt`)
}
