package api_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func (h *host) settings() string {
	return string(must(os.ReadFile(filepath.Join(h.dir, "trellis.toml")))(h.t))
}

func TestASavedWorkflowBringsItsPoolToAFreshCheckout(t *testing.T) {
	t.Parallel()
	const mine = "# Mine.\nheartbeat = '20s' # why\n"
	h := newHost(t, mine)
	must(h.SetPool(h.ctx, "made", 3))(t)
	saving := view.Registration{Target: catalog.StarterTarget, Pool: new("made"), Persist: true}
	name := must(h.AddWorkflow(h.ctx, saving))(t).Name
	saved := h.settings()
	require.Contains(t, saved, mine+"\n[pools.made]\ncapacity = 3\n\n[workflows."+name+"]")

	must(h.SetPool(h.ctx, "made", 9))(t)
	must(h.ReplaceWorkflow(h.ctx, name, saving))(t)
	assert.Equal(t, saved, h.settings(), "a capacity in the file stays")

	fresh := newHost(t, saved)
	assert.Equal(t, "made", must(fresh.AddWorkflow(h.ctx, view.Registration{Target: catalog.StarterTarget}))(t).Pool)
	assert.Equal(t, 3, must(fresh.Pools(h.ctx))(t)[0].Capacity)
}

func TestAPoolIsDeletedOnceNothingNeedsIt(t *testing.T) {
	t.Parallel()
	const mine = "# Mine.\n"
	h := newHost(t, mine+"\n[pools.gpu]\ncapacity = 1\n\n[workflows.poll]\ntarget = 'poll.go'\npool = 'gpu'\n", pollFlow())
	refuses := func(persist bool, words string) {
		t.Helper()
		before := h.settings()
		refused(0, h.DeletePool(h.ctx, "gpu", persist))(t, 409, words)
		require.Len(t, must(h.Pools(h.ctx))(t), 1)
		require.Equal(t, before, h.settings())
	}
	id := h.submit("poll", `["a"]`)
	h.asks(id, 1)
	h.eventually("the run to give up its slot", func() bool { return len(must(h.Pools(h.ctx))(t)[0].Queue) == 0 })

	refuses(true, "has workflows (poll)")
	must(h.RemoveWorkflow(h.ctx, "poll", false))(t)
	refuses(true, "[workflows.poll] in trellis.toml names pool gpu")
	must(h.RemoveWorkflow(h.ctx, "poll", true))(t)
	refuses(false, "would come back")
	refuses(true, "has open runs ("+id+")")
	require.Equal(t, 200, h.send("POST", "/api/runs/"+id+"/cancel", "").StatusCode)
	h.ends(id, machine.Cancelled)
	h.eventually("the run to close", func() bool { return h.DeletePool(h.ctx, "gpu", true) == nil })
	assert.Equal(t, mine, h.settings())
	assert.Empty(t, must(h.Pools(h.ctx))(t))
	refused(0, h.DeletePool(h.ctx, "gpu", true))(t, 404, "there is no pool")
	refused(h.AddWorkflow(h.ctx, view.Registration{Target: catalog.StarterTarget, Pool: new("gpu")}))(t, 422, "unknown pool")

	// A run that is reopened is still in the pool, and never goes on without it.
	h.stop()
	h.start(pollFlow())
	assert.Empty(t, must(h.Pools(h.ctx))(t))
	task := h.tasks(id, view.TaskQuery{Status: machine.TaskCancelled})[0].ID
	refused(h.RetryTask(h.ctx, id, task))(t, 409, "create it again with `trellis pools gpu CAPACITY`")
	must(h.SetPool(h.ctx, "gpu", 1))(t)
	must(h.RetryTask(h.ctx, id, task))(t)
	h.answer(h.asks(id, 1)[0], `"back"`)
	assert.Equal(t, "gpu", h.ends(id, machine.Completed).Pool)
}

func TestAPoolThatAnotherHostNeedsIsKept(t *testing.T) {
	t.Parallel()
	blobs := "blobs = " + strconv.Quote(t.TempDir()) + "\n"
	h := newHost(t, blobs, echoFlow())
	other := hostOn(t, h.temporal, blobs+"[pools.theirs]\ncapacity = 1\n")
	refused(0, h.DeletePool(h.ctx, "theirs", true))(t, 409, "has pool theirs in its settings file")

	require.NoError(t, other.server.Add(h.ctx, pollFlow(), trellis.InPool("shared", 1)))
	h.eventually("the other's workflow", func() bool { return len(must(h.Workflows(h.ctx))(t)) == 2 })
	refused(0, h.DeletePool(h.ctx, "shared", false))(t, 409, "has workflow poll in pool shared")

	must(other.RemoveWorkflow(h.ctx, "poll", false))(t)
	h.eventually("the deletion", func() bool { return h.DeletePool(h.ctx, "shared", false) == nil })
	assert.Len(t, must(other.Pools(h.ctx))(t), 1)
	refused(other.AddWorkflow(h.ctx, view.Registration{Target: catalog.StarterTarget, Pool: new("shared")}))(t, 422, "unknown pool")
}
