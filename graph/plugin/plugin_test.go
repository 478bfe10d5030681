package plugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/wire"
)

func only(context.Context) error { return nil }

func assemble(t *testing.T, parts ...graph.Part) (wire.PluginCode, error) {
	t.Helper()
	r, err := flow.NewRuntime((*flow.Definition)(graph.New("w", append(parts, graph.Node(only, graph.Start()))...)), nil)
	require.NoError(t, err)
	defer r.Close()
	_, code, err := r.Plugin()
	return code, err
}

// call calls the one declaration, which is called x.
func call(t *testing.T, part graph.Part, kind wire.CallKind, input string) wire.PluginReply {
	t.Helper()
	code, err := assemble(t, part)
	require.NoError(t, err)
	reply, err := code.CallPlugin(t.Context(), wire.PluginCall{Kind: kind, Name: "x", Input: json.RawMessage(input)}, nil)
	require.NoError(t, err)
	return reply
}

func gives[T any](value T) func(context.Context, plugin.Run) (T, error) {
	return func(context.Context, plugin.Run) (T, error) { return value, nil }
}

func TestEveryDefectIsReportedAtItsLine(t *testing.T) {
	t.Parallel()
	text, page := gives(""), func(http.ResponseWriter, *http.Request) {}
	script := fstest.MapFS{"a.js": {}, "a.css": {}}
	_, _, line, _ := runtime.Caller(0)
	cases := []struct {
		part graph.Part
		want string
	}{
		{plugin.Markdown("two words", text), `panel two words: "two words" is not a valid name`},
		{plugin.Markdown("", text), `"" is not a valid name`},
		{plugin.Markdown("a", nil), "panel a: its function is nil"},
		{plugin.BarChart("a", gives([]plugin.Point{})), fmt.Sprintf("the panel at plugin_test.go:%d has that name too", line+7)},
		{plugin.Markdown("b", text, plugin.ForNode("onyl")), `ForNode("onyl") names no node; the nodes are only`},
		{plugin.Markdown("c", text, plugin.ForNode("only"), plugin.ForWorkflow()), "more than one ForNode or ForWorkflow"},
		{plugin.Markdown("d", text, plugin.Confirm("Sure?")), "the option Confirm does not apply"},
		{plugin.Markdown("e", text, plugin.Timeout(0)), "must be above zero"},
		{plugin.Table("f", gives([]string{})), "its rows have type string; they must be structs"},
		{plugin.KeyValue("g", gives([]int{})), "must be a struct or a map"},
		{plugin.Element("h", "a.js", gives(func() {})), "JSON cannot carry func()"},
		{plugin.Action("a", func(context.Context, plugin.Run, chan int) (string, error) { return "", nil }), "action a: its input cannot be a form"},
		{plugin.Route("report", page), `a pattern is a path that starts with "/"`},
		{plugin.Route("get /report", page), "with GET, POST"},
		{plugin.Route("GET /{a", page), `parsing "GET /{a"`},
		{plugin.Route("GET /r/{a}", page), ""},
		{plugin.Route("GET /r/{b}", page), `pattern "GET /r/{b}" conflicts with pattern "GET /r/{a}"`},
		{plugin.OnStatus(nil), "the OnStatus handler: its function is nil"},
		{plugin.Assets(nil), "the file system is nil"},
		{plugin.Assets(script), ""},
		{plugin.Assets(script), "other assets have the path a.css too"},
		{plugin.Assets(fstest.MapFS{"big": {Data: make([]byte, 17<<20)}}), "over their limit of 16 MiB"},
		{plugin.Element[any]("i", "a.css", nil), `"a.css" is not a .js or .mjs file in plugin.Assets; the scripts there are: a.js`},
	}
	var parts []graph.Part
	for _, c := range cases {
		parts = append(parts, c.part)
	}
	_, err := assemble(t, parts...)
	all, ok := errors.AsType[*graph.Error](err)
	require.True(t, ok, "%v", err)
	byLine := map[int]string{}
	for _, d := range all.Defects {
		byLine[d.Line] += d.Message
	}
	for i, c := range cases {
		got := byLine[line+5+i]
		assert.Contains(t, got, c.want)
		assert.Equal(t, c.want == "", got == "", got)
	}
}

func TestPanelsShowTheirValues(t *testing.T) {
	t.Parallel()
	type Place struct{ File string }
	type row struct {
		Size uint64 `json:"size,omitempty"`
		Place
		Hidden string `json:"-"`
	}
	for _, c := range []struct {
		part graph.Part
		want string
	}{
		{plugin.Table("x", gives([]*row{{math.MaxUint64, Place{"<a>"}, "no"}, nil})),
			`"table":{"columns":["size","File"],"rows":[[18446744073709551615,"<a>"],[null,null]]}}`},
		{plugin.Table("x", gives([]row{})), `{"kind":"table"}`},
		{plugin.KeyValue("x", gives(row{Size: 1})), `"pairs":[{"key":"size","value":1},{"key":"File","value":""}]}`},
		{plugin.KeyValue("x", gives(map[string]any{"b": []int{1}, "a": nil})), `"pairs":[{"key":"a","value":null},{"key":"b","value":[1]}]}`},
		{plugin.KeyValue("x", gives[*row](nil)), `{"kind":"key_value"}`},
		{plugin.LineChart("x", gives([]plugin.Point{{"mon", "z", 1}, {"fri", "a", 2}, {"mon", "z", 3}})),
			`"labels":["mon","fri"],"series":[{"name":"z","values":[4,0]},{"name":"a","values":[0,2]}]}}`},
	} {
		reply := call(t, c.part, wire.CallPanel, "")
		assert.Contains(t, string(reply.Content), c.want, reply.Failure)
	}
}

func TestAFailureNamesItsDeclarationAndCause(t *testing.T) {
	t.Parallel()
	type row struct{ Text string }
	huge := strings.Repeat("x", wire.MaxPluginBody)
	does := func(f func() error) graph.Part {
		return plugin.Markdown("x", func(context.Context, plugin.Run) (string, error) { return "", f() })
	}
	for want, part := range map[string]graph.Part{
		"panel x failed: no disk":            does(func() error { return errors.New("no disk") }),
		"xxx…":                               does(func() error { return errors.New(huge) }),
		"panel x panicked: oops":             does(func() error { panic("oops") }),
		"without returning":                  does(func() error { runtime.Goexit(); return nil }),
		"needs the context of a panel":       does(func() error { _, err := plugin.Lookup(context.Background(), "r"); return err }),
		"failed: the reply is over":          plugin.Markdown("x", gives(huge)),
		"cannot be shown: the reply is over": plugin.Table("x", gives([]row{{huge}})),
		`the point at "a" is NaN`:            plugin.BarChart("x", gives([]plugin.Point{{Label: "a", Value: math.NaN()}})),
		"not encoded as a JSON object":       plugin.KeyValue("x", gives(time.Time{})),
	} {
		assert.Contains(t, call(t, part, wire.CallPanel, "").Failure, want)
	}
}

func TestCallsThatNeverReturnDoNotPileUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		code, err := assemble(t, plugin.Markdown("sound", gives("fine")), plugin.Markdown("stuck", func(context.Context, plugin.Run) (string, error) {
			<-release
			return "at last", nil
		}))
		require.NoError(t, err)
		read := func(name string) wire.PluginReply {
			reply, err := code.CallPlugin(t.Context(), wire.PluginCall{Kind: wire.CallPanel, Name: name}, nil)
			require.NoError(t, err)
			return reply
		}
		for range 16 {
			assert.Contains(t, read("stuck").Failure, "did not return within 30s")
		}
		assert.Contains(t, read("stuck").Failure, "16 earlier calls have yet to return")
		assert.Contains(t, string(read("sound").Content), "fine")
		close(release)
		synctest.Wait()
		assert.Contains(t, string(read("stuck").Content), "at last")
	})
}

func TestAnActionGetsOnlyInputThatFits(t *testing.T) {
	t.Parallel()
	type form struct {
		N int8 `json:"n,omitempty"`
	}
	action := plugin.Action("x", func(_ context.Context, _ plugin.Run, f form) (string, error) {
		if f.N < 0 {
			return "", fmt.Errorf("checking: %w", errors.Join(plugin.Reject("n", "is negative"), plugin.Reject("", "Try again")))
		}
		return fmt.Sprint(f.N), nil
	})
	for input, want := range map[string]string{"": "0", "null": "0", `{"n": 7}`: "7", `{"n": 1.0}`: "1"} {
		assert.Equal(t, wire.PluginReply{Message: want}, call(t, action, wire.CallAction, input))
	}
	for input, path := range map[string]string{`{"n": 300}`: "/n", `{"m": 1}`: "/m", `[]`: "", `{"n": 1, "n": 2}`: "/n"} {
		reply := call(t, action, wire.CallAction, input)
		require.Len(t, reply.Problems, 1, input)
		assert.Equal(t, path, reply.Problems[0].Path, input)
	}
	assert.Equal(t, []wire.InputProblem{{Path: "/n", Message: "is negative"}, {Message: "Try again"}}, call(t, action, wire.CallAction, `{"n": -1}`).Problems)
}
