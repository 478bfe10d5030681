package loader_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trellis-flow/trellis/internal/catalog/loader"
)

func TestOnlyWhatMayHaveANameMatchesIt(t *testing.T) {
	t.Parallel()
	dir := project(t, files{"go.mod": goMod, "a.go": flow("flows", "a", `"a"`), "more.go": header("flows") + `
const name = "computed"

var Computed = graph.New(name, graph.Node(other, graph.Start()))

var Limit = 4

var hidden = graph.New("hidden", graph.Node(other, graph.Start()))

func Made() *graph.Workflow { return graph.New("made", graph.Node(other, graph.Start())) }

func other(context.Context) error { return nil }
`})
	l, more := newLoader(t, loader.Options{}), filepath.Join(dir, "more.go")
	file, pkg := load(t, l, filepath.Join(dir, "a.go")), load(t, l, dir+":Computed")

	made := []loader.Match{{Target: more + ":Made", Certain: true}, {Target: more + ":Computed"}}
	assert.Equal(t, made, file.Beside(t.Context(), "made"))
	assert.Equal(t, made, loader.Under(t.Context(), dir, "made"))
	assert.Equal(t, []loader.Match{{Target: dir + ":Made", Certain: true}, {Target: dir + ":Computed"}}, pkg.Beside(t.Context(), "made"))
	assert.Equal(t, made[1:], file.Beside(t.Context(), "hidden"))
	assert.Empty(t, loader.Under(t.Context(), filepath.Join(dir, "absent"), "made"))
}
