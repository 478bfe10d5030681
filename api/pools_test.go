package api_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/catalog"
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
