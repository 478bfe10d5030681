package graph_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/machine"
)

// approval asks with some options, makes a paid session, and asks again. Its output is who answered first.
func approval(options ...graph.AskOption) *graph.Workflow {
	return graph.New("w", graph.Node(func(c ctx) (name string, _ error) {
		if _, err := graph.Ask[bool](c, "deploy?", append([]graph.AskOption{graph.AnsweredBy(&name)}, options...)...); err != nil {
			return "", err
		}
		return name, pause(c)
	}, graph.Name("a"), graph.Start()))
}

func TestAScriptSaysWhoAnswers(t *testing.T) {
	r := graphtest.Run(t, approval(graph.Approvers("ana", "Bo@Example.com")), nil, graphtest.Crashes(),
		graphtest.Answer("deploy", graphtest.By("bo@example.com", true)), graphtest.Agent("work", graphtest.Reply{}), graphtest.Answer("go on", true))
	if got := graphtest.Output[string](t, r); got != "bo@example.com" || !slices.Equal(r.Questions[0].Approvers, []string{"ana", "Bo@Example.com"}) {
		t.Errorf("%s answered %+v", got, r.Questions)
	}
}

func TestNamesCompareWholeAndWithoutCase(t *testing.T) {
	wf := approval(graph.Approvers("ana", "kim@example.com"))
	s := steer(t, wf, "null")
	s.run(wf)
	for _, name := range []string{"anna", "admin", "temporal", "", "ana@example.com", "\u212aim@example.com"} {
		if r := s.answerAs(name, "true"); r.Refusal != machine.Forbidden {
			t.Fatalf("%q got %+v", name, r)
		}
	}
	if r := s.answerAs("KIM@example.com", "true"); r.Refusal != "" {
		t.Error(r.Message)
	}
}

func TestAnAnswerStandsWhileItsGiverIsAnApprover(t *testing.T) {
	for want, approvers := range map[string][]string{"go on?": {"bo", "ana"}, "deploy?": {"bo"}} {
		s := steer(t, approval(), "null")
		s.run(approval())
		s.answerAs("ana", "true")
		s.run(approval(graph.Approvers(approvers...)))
		if got := string(s.Requests[0].Prompt.JSON); got != `"`+want+`"` || strings.Contains(s.log, "asked again") != (want == "deploy?") {
			t.Errorf("with %v the run asks %s, and has logged %s", approvers, got, s.log)
		}
	}
}

func TestAnOlderHostIsNotGivenAQuestionWithApprovers(t *testing.T) {
	for _, format := range []int{1, 2} {
		wf := approval(graph.Approvers("ana"))
		s := steer(t, wf, "null")
		s.Format = format
		if s.run(wf); len(s.Requests) > 0 || !strings.Contains(s.last().Error, "graph.Approvers needs a newer host") {
			t.Errorf("format %d: %+v", format, s.last())
		}
	}
}

func TestOptionsThatNameNobodyAreErrors(t *testing.T) {
	await := func(option graph.AskOption) *graph.Workflow {
		return graph.New("w", graph.Node(func(c ctx) (bool, error) { return graph.Await[bool](c, "ci", option) }, graph.Name("a"), graph.Start()))
	}
	for want, wf := range map[string]*graph.Workflow{
		"graph.Approvers: it names nobody":           approval(graph.Approvers()),
		"name 2 of 2 is empty":                       approval(graph.Approvers("ana", " ")),
		`no person can be called "ana,bo"`:           approval(graph.Approvers("ana,bo")),
		`no person can be called "temporal"`:         approval(graph.Approvers("temporal")),
		"graph.AnsweredBy was given nil":             approval(graph.AnsweredBy(nil)),
		"graph.Await: graph.Approvers is for quest":  await(graph.Approvers("ana")),
		"graph.Await: graph.AnsweredBy is for quest": await(graph.AnsweredBy(new(string))),
	} {
		if err := graphtest.Run(t, wf, nil).Err; !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
