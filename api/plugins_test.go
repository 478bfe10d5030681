package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/api/testdata/plugged"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

const pluggedRoutes = "/api/plugins/plugged/routes"

func TestPluginsWorkCompiledInAndAsTargets(t *testing.T) {
	t.Parallel()
	for name, add := range map[string]func(*host) error{
		"compiled": func(h *host) error { return h.server.Add(h.ctx, plugged.Workflow) },
		"target": func(h *host) error {
			_, err := h.AddWorkflow(h.ctx, view.Registration{Target: "./testdata/plugged"})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, "", echoFlow())
			require.NoError(t, add(h))
			id := h.submit("plugged", `{"words": ["<b>", "three"]}`)
			question := h.asks(id, 1)[0]
			h.eventually("the handlers", func() bool {
				return strings.Contains(h.heard(id), `"waiting"`) && strings.Contains(h.heard(id), "total: Keep them?")
			})

			checkDeclarations(h)
			checkPanels(h, id)
			checkActions(h, id)
			checkRoutes(h, id)
			checkFailures(h, id)

			h.answer(question, "true")
			h.ends(id, machine.Completed)
			for _, task := range h.tasks(id, view.TaskQuery{}) {
				assert.Equal(t, 1, task.Attempt, "the plugin's failures cost the run nothing")
			}
			h.shows("outcome", id, `{"kind": "key_value", "pairs": [{"key": "words", "value": 2}, {"key": "kept", "value": true}]}`)
			h.eventually("the handler", func() bool { return strings.HasSuffix(h.heard(id), `"completed"]`) })
			assert.Contains(t, h.log.String(), "a handler's own fault")

			must(h.Edit(h.ctx, id, view.Edit{Title: new("no news")}))(t)
			must(h.Rerun(h.ctx, id, "total"))(t)
			h.answer(h.asks(id, 1)[0], "false")
			h.ends(id, machine.Completed)
			h.eventually("the second end", func() bool { return strings.Count(h.heard(id), "completed") >= 2 })
			assert.Equal(t, 2, strings.Count(h.heard(id), "completed"), "an edit is no new status")
		})
	}
}

func (h *host) heard(run string) string {
	return strings.TrimSpace(h.send("GET", pluggedRoutes+"/heard/"+run, "").text)
}

func (h *host) shows(panel, run, want string) {
	h.t.Helper()
	content := must(h.Panel(h.ctx, "plugged", panel, run))(h.t)
	assert.JSONEq(h.t, want, string(must(json.Marshal(content))(h.t)))
}

func checkDeclarations(h *host) {
	t := h.t
	all := must(h.Plugins(h.ctx))(t)
	require.Len(t, all, 1, "echo declares nothing")
	p := all[0]
	assert.JSONEq(t, string(must(json.Marshal(p))(t)), h.send("GET", "/api/plugins/plugged", "").text)
	assert.Equal(t, http.StatusNotFound, h.send("GET", "/api/plugins/echo", "").StatusCode)
	assert.Equal(t, []string{"run", "request"}, p.Events)
	assert.Equal(t, view.Placement{Name: "lengths", Title: "Lengths", Scope: wire.ScopeNode, Node: "measure"}, p.Panels[3].Placement)
	assert.Contains(t, string(p.Actions[0].InputSchema), "A word that the run does not have")
	assert.Equal(t, view.Action{
		Placement: view.Placement{Name: "sample", Title: "Sample", Scope: wire.ScopeWorkflow}, Confirm: "Start a sample run?",
	}, p.Actions[1])

	gauge := p.Panels[5]
	assert.Regexp(t, `^trellis-plugin-[0-9a-f]{12}$`, gauge.Element)
	script := h.send("GET", gauge.ScriptURL, "")
	assert.Equal(t, string(must(os.ReadFile("testdata/plugged/ui/gauge.js"))(t)), script.text)
	assert.Contains(t, script.Header.Get("Content-Type"), "javascript")
	assert.Equal(t, http.StatusNotFound, h.send("GET", strings.Replace(gauge.ScriptURL, "ui/gauge.js", "plugged.go", 1), "").StatusCode)
}

func checkPanels(h *host, id string) {
	t := h.t
	h.shows("summary", id, `{"kind": "markdown", "markdown": "**waiting**: <b>, three"}`)
	h.shows("words", id, `{"kind": "table", "table": {"columns": ["text", "letters", "long"], "rows": [["<b>", 3, null], ["three", 5, true]]}}`)
	h.shows("lengths", id, `{"kind": "chart", "chart": {"style": "bar", "labels": ["<b>", "three"], "series": [{"name": "", "values": [3, 5]}]}}`)
	h.shows("history", "", `{"kind": "chart", "chart": {"style": "line", "labels": ["`+id+`"],
		"series": [{"name": "words", "values": [2]}, {"name": "letters", "values": [8]}]}}`)
	h.shows("gauge", id, `{"kind": "element", "data": [{"text": "<b>", "letters": 3}, {"text": "three", "letters": 5, "long": true}]}`)

	refused(h.Panel(h.ctx, "plugged", "nothing", id))(t, 404, `has no panel "nothing"`)
	refused(h.Panel(h.ctx, "plugged", "words", ""))(t, 422, "?run=ID")
	refused(h.Panel(h.ctx, "plugged", "words", h.submit("echo", "1")))(t, 404, "belongs to workflow echo")
}

func checkActions(h *host, id string) {
	t := h.t
	add := func(input string) (view.Invoked, error) {
		return h.Invoke(h.ctx, "plugged", "add-word", view.Invocation{RunID: id, Input: json.RawMessage(input)})
	}
	assert.Equal(t, []view.Problem{{Path: "/word", Message: "is required"}, {Path: "/times", Message: "must be an integer, not a string"}},
		refused(add(`{"times": "twice"}`))(t, 422, "word is required").Problems)
	assert.Equal(t, []view.Problem{{Path: "/word", Message: "is in the run already"}}, refused(add(`{"word": "three"}`))(t, 422, "already").Problems)

	// Enough results for several pages, and too large to be carried inline.
	long := strings.Repeat("x", wire.InlineLimit)
	next := strings.TrimPrefix(must(add(`{"word": "`+long[:400]+`", "times": 110}`))(t).Message, "Started ")
	h.asks(next, 1)
	rows := must(h.Panel(h.ctx, "plugged", "words", next))(t).Table.Rows
	require.Len(t, rows, 112)
	assert.JSONEq(t, `"three"`, string(rows[1][0]))
	stored := h.submit("plugged", `{"words": ["`+long+`"]}`)
	h.asks(stored, 1)
	assert.JSONEq(t, `"`+long+`"`, string(must(h.Panel(h.ctx, "plugged", "words", stored))(t).Table.Rows[0][0]))

	for range 2 {
		assert.Equal(t, "Started sample", must(h.Invoke(h.ctx, "plugged", "sample", view.Invocation{}))(t).Message)
	}
}

func checkRoutes(h *host, id string) {
	t := h.t
	assert.Equal(t, "waiting", h.send("GET", pluggedRoutes+"/runs/"+id, "").text)
	for _, other := range []string{"absent", h.submit("echo", "1")} {
		assert.Contains(t, h.send("GET", pluggedRoutes+"/runs/"+other, "").text, "the workflow has no such run")
	}

	cookie := h.send("POST", "/api/session", `{"token": "`+token+`"}`).Cookies()[0]
	got := h.send("PUT", pluggedRoutes+"/echo/a/b%20c?x=1", "\x00body", "Cookie", cookie.Name+"="+cookie.Value, "X-Signature", "mine", keyHeader, "the-key")
	assert.Equal(t, http.StatusAccepted, got.StatusCode)
	assert.Equal(t, "a/b c", got.Header.Get("X-Echo"))
	assert.Regexp(t, `^PUT `+pluggedRoutes+`/echo/a/b%20c\?x=1\n.*X-Signature:\[mine\].*\n\x00body$`, got.text)
	assert.NotContains(t, got.text, token)
	assert.NotContains(t, got.text, cookie.Value)
	assert.NotContains(t, got.text, "the-key")
	assert.Empty(t, got.Cookies())
	assert.Contains(t, got.Header.Get("Content-Security-Policy"), "sandbox")

	assert.Equal(t, pluggedRoutes+"/echo/", h.send("GET", pluggedRoutes+"/echo", "").Header.Get("Location"))
	assert.Contains(t, h.send("GET", pluggedRoutes+"/absent", "").text, `"code":"not_found"`)
	got = h.send("DELETE", pluggedRoutes+"/huge", "")
	assert.Equal(t, http.StatusMethodNotAllowed, got.StatusCode)
	assert.Contains(t, got.Header.Get("Allow"), "GET")
}

func checkFailures(h *host, id string) {
	t := h.t
	failure := refused(h.Panel(h.ctx, "plugged", "broken", id))(t, 500, "panel broken panicked: out of order")
	assert.Equal(t, view.CodePluginFailed, failure.Code)
	assert.Contains(t, failure.Detail, "plugged.go:")
	assert.Contains(t, h.send("GET", pluggedRoutes+"/huge", "").text, "the reply is over the limit of 8 MiB")
	assert.Contains(t, h.send("GET", pluggedRoutes+"/hang", "").text, "did not return within 50ms")
}

// editable is a lone file whose plugin says which edition it is. Its route replies once another call has let it.
const editable = `package flows

import (
	"context"
	"embed"
	"net/http"
	"os"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

//go:embed view.js
var assets embed.FS

var Workflow = graph.New("grüße", graph.Node(ask, graph.Start()),
	plugin.Assets(assets),
	plugin.Element("view", %q, func(context.Context, plugin.Run) (string, error) { return edition, nil }, plugin.ForWorkflow()),
	plugin.Route("GET /slow", slow, plugin.Timeout(time.Hour)),
	plugin.Route("GET /exit", func(http.ResponseWriter, *http.Request) { os.Exit(3) }),
)

const edition = %q

func ask(ctx context.Context) (string, error) { return graph.Ask[string](ctx, "Well?") }

func slow(w http.ResponseWriter, r *http.Request) {
	if gate, err := http.Get(r.FormValue("gate")); err == nil {
		gate.Body.Close()
	}
	w.Write([]byte(edition))
}
`

func TestPluginsAreSwappedWithTheirWorkflow(t *testing.T) {
	t.Parallel()
	h, dir := newHost(t, ""), t.TempDir()
	write := func(script, edition, js string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "flow.go"), fmt.Appendf(nil, editable, script, edition), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "view.js"), []byte(js), 0o600))
	}
	edition := func() string { return string(must(h.Panel(h.ctx, "grüße", "view", ""))(t).Data) }
	const routes = "/api/plugins/gr%C3%BC%C3%9Fe/routes"

	write("view.js", "one", "// first")
	must(h.AddWorkflow(h.ctx, view.Registration{Target: filepath.Join(dir, "flow.go")}))(t)
	first := must(h.Plugins(h.ctx))(t)[0]

	write("veiw.js", "two", "// second")
	failure := refused(h.ReplaceWorkflow(h.ctx, "grüße", view.Registration{}))(t, 422, "stage plugins")
	assert.Regexp(t, `flow\.go:19: workflow grüße: panel view: "veiw\.js" is not a .* are: view\.js$`, failure.Detail)
	assert.Equal(t, `"one"`, edition())

	entered, proceed, slow := make(chan string), make(chan struct{}), make(chan string, 1)
	gate := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		select {
		case <-proceed:
		case <-r.Context().Done():
		}
	}))
	go func() { slow <- h.send("GET", routes+"/slow?gate="+gate, "").text }()
	h.receive(entered)
	write("view.js", "two", "// second")
	must(h.ReplaceWorkflow(h.ctx, "grüße", view.Registration{}))(t)
	assert.Equal(t, `"two"`, edition())
	close(proceed)
	assert.Equal(t, "one", h.receive(slow), "a call under way finishes on the code that it began with")

	second := must(h.Plugins(h.ctx))(t)[0]
	assert.NotEqual(t, first.AssetsVersion, second.AssetsVersion)
	assert.NotEqual(t, first.Panels[0].Element, second.Panels[0].Element)
	assert.Equal(t, "// second", h.send("GET", second.Panels[0].ScriptURL, "").text)
	assert.Contains(t, h.send("GET", first.Panels[0].ScriptURL, "").text, "reload the page")

	id := h.submit("grüße", "")
	question := h.asks(id, 1)[0]
	assert.Contains(t, h.send("GET", routes+"/exit", "").text, "the flow program ended (exit status 3)")
	assert.Equal(t, `"two"`, edition())
	h.answer(question, `"unharmed"`)
	assert.JSONEq(t, `"unharmed"`, string(h.ends(id, machine.Completed).Output))

	must(h.RemoveWorkflow(h.ctx, "grüße", false))(t)
	assert.Empty(t, must(h.Plugins(h.ctx))(t))
	refused(h.Panel(h.ctx, "grüße", "view", ""))(t, 404, "no workflow")
}

func TestCompiledPluginsAreCheckedAndEndWithTheirWorkflow(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	build := func(parts ...graph.Part) *graph.Workflow {
		return graph.New("solo", append(parts, graph.Node(func(context.Context) error { return nil }, graph.Name("only"), graph.Start()))...)
	}
	failure, ok := errors.AsType[*trellis.LoadError](h.server.Add(h.ctx, build(plugin.Route("nowhere", nil))))
	require.True(t, ok)
	assert.Equal(t, "plugins", failure.Stage)

	began, ended := make(chan string, 1), make(chan error, 1)
	assets := plugin.Assets(fstest.MapFS{"a.js": {Data: []byte("// same")}})
	require.NoError(t, h.server.Add(h.ctx, build(assets)))
	before := must(h.Plugins(h.ctx))(t)[0]
	require.NoError(t, h.server.Replace(h.ctx, build(assets, plugin.Action("wait", func(ctx context.Context, _ plugin.Run, _ struct{}) (string, error) {
		began <- ""
		<-ctx.Done()
		return "", ctx.Err()
	}, plugin.ForWorkflow(), plugin.Timeout(patience)))))
	after := must(h.Plugins(h.ctx))(t)[0]
	assert.NotEqual(t, before.Version, after.Version)
	assert.Equal(t, before.AssetsVersion, after.AssetsVersion, "new Go code needs no reload of the page")

	go func() {
		_, err := h.Invoke(h.ctx, "solo", "wait", view.Invocation{})
		ended <- err
	}()
	h.receive(began)
	must(h.RemoveWorkflow(h.ctx, "solo", false))(t)
	refused(0, <-ended)(t, 503, "was removed")
}
