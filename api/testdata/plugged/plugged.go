// Package plugged is a workflow with every kind of plugin declaration. It measures words, and then asks whether to keep them.
package plugged

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/plugin"
)

//go:embed ui
var assets embed.FS

// Workflow takes {"words": [...]}.
var Workflow = graph.New("plugged",
	graph.Node(split, graph.Start()),
	graph.Node(measure),
	graph.Node(total, graph.Join()),

	plugin.Markdown("summary", summary, plugin.Description("The run in a sentence")),
	plugin.KeyValue("outcome", plugin.Output[Totals]),
	plugin.Table("words", words),
	plugin.BarChart("lengths", lengths, plugin.ForNode("measure")),
	plugin.LineChart("history", history, plugin.ForWorkflow()),
	plugin.Assets(assets),
	plugin.Element("gauge", "ui/gauge.js", words),
	plugin.Markdown("broken", broken, plugin.ForNode("total")),

	plugin.Action("add-word", addWord, plugin.Title("Add a word")),
	plugin.Action("sample", sample, plugin.ForWorkflow(), plugin.Confirm("Start a sample run?")),

	plugin.Route("GET /runs/{id}", status),
	plugin.Route("/echo/{rest...}", echo),
	plugin.Route("GET /heard/{id}", listHeard),
	plugin.Route("GET /huge", func(w http.ResponseWriter, _ *http.Request) {
		for line := make([]byte, 1<<20); ; {
			if _, err := w.Write(line); err != nil {
				return
			}
		}
	}),
	plugin.Route("GET /hang", func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) }, plugin.Timeout(50*time.Millisecond)),

	plugin.OnStatus(func(context.Context, plugin.Run) error { panic("a handler's own fault") }),
	plugin.OnStatus(func(_ context.Context, run plugin.Run) error { return hear(run, run.Status) }),
	plugin.OnQuestion(func(_ context.Context, run plugin.Run, q plugin.Question) error {
		return hear(run, q.Node+": "+q.Prompt)
	}),
)

// Input is a run's input.
type Input struct {
	Words []string `json:"words"`
}

// Word is what measure makes of one.
type Word struct {
	Text    string `json:"text"`
	Letters int    `json:"letters"`
	Long    bool   `json:"long,omitempty"`
}

// Totals is a run's output.
type Totals struct {
	Words int  `json:"words"`
	Kept  bool `json:"kept"`
}

func split(_ context.Context, to struct{ Measure graph.Edge[string] }, in Input) (graph.Route, error) {
	return graph.Each(in.Words, to.Measure), nil
}

func measure(_ context.Context, _ struct{ Total graph.Edge[Word] }, text string) (Word, error) {
	return Word{text, len(text), len(text) > 4}, nil
}

func total(ctx context.Context, all []graph.Arrival[Word]) (Totals, error) {
	kept, err := graph.Ask[bool](ctx, "Keep them?")
	return Totals{len(all), kept}, err
}

func summary(ctx context.Context, run plugin.Run) (string, error) {
	in, err := plugin.Input[Input](ctx, run)
	return fmt.Sprintf("**%s**: %s", run.Status, strings.Join(in.Words, ", ")), err
}

func words(ctx context.Context, run plugin.Run) ([]Word, error) {
	return plugin.Results[Word](ctx, run, "measure")
}

func lengths(ctx context.Context, run plugin.Run) (points []plugin.Point, _ error) {
	all, err := words(ctx, run)
	for _, w := range all {
		points = append(points, plugin.Point{Label: w.Text, Value: float64(w.Letters)})
	}
	return points, err
}

func history(ctx context.Context, _ plugin.Run) (points []plugin.Point, _ error) {
	runs, err := plugin.Recent(ctx, 20)
	for _, run := range slices.Backward(runs) {
		in, err := plugin.Input[Input](ctx, run)
		if err != nil {
			return nil, err
		}
		points = append(points,
			plugin.Point{Label: run.ID, Series: "words", Value: float64(len(in.Words))},
			plugin.Point{Label: run.ID, Series: "letters", Value: float64(len(strings.Join(in.Words, "")))})
	}
	return points, err
}

func broken(context.Context, plugin.Run) (string, error) { panic("out of order") }

type addition struct {
	Word  string `json:"word" jsonschema:"A word that the run does not have"`
	Times int    `json:"times,omitempty"`
}

func addWord(ctx context.Context, run plugin.Run, a addition) (string, error) {
	in, err := plugin.Input[Input](ctx, run)
	if err != nil {
		return "", err
	}
	if slices.Contains(in.Words, a.Word) {
		return "", plugin.Reject("word", "is in the run already")
	}
	in.Words = append(in.Words, slices.Repeat([]string{a.Word}, max(a.Times, 1))...)
	next, err := plugin.Submit(ctx, plugin.Submission{Input: in, Title: "With " + a.Word, Workspace: run.Workspace})
	return "Started " + next.ID, err
}

func sample(ctx context.Context, _ plugin.Run, _ struct{}) (string, error) {
	run, err := plugin.Submit(ctx, plugin.Submission{ID: "sample", Input: Input{[]string{"one", "three"}}})
	return "Started " + run.ID, err
}

func status(w http.ResponseWriter, r *http.Request) {
	switch run, err := plugin.Lookup(r.Context(), r.PathValue("id")); {
	case errors.Is(err, plugin.ErrNoRun):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		fmt.Fprint(w, run.Status)
	}
}

// echo replies with all that it can see of its request.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	http.SetCookie(w, &http.Cookie{Name: "planted", Value: "1"})
	w.Header().Set("X-Echo", r.PathValue("rest"))
	w.WriteHeader(http.StatusAccepted)
	fmt.Fprintf(w, "%s %s\n%v\n%s", r.Method, r.URL, r.Header, body)
}

var (
	mu    sync.Mutex
	heard = map[string][]string{}
)

func hear(run plugin.Run, what string) error {
	mu.Lock()
	defer mu.Unlock()
	heard[run.ID] = append(heard[run.ID], what)
	return nil
}

func listHeard(w http.ResponseWriter, r *http.Request) {
	mu.Lock()
	defer mu.Unlock()
	_ = json.NewEncoder(w).Encode(heard[r.PathValue("id")])
}
