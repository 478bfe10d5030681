package steps_test

import (
	"fmt"

	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/steps"
)

func ExampleChain() {
	terse := agent.Spec{Instructions: "Answer in one word."}
	wf := steps.Chain("words", []steps.Step{
		{Name: "pick", Agent: terse, Prompt: steps.Text("Name the word in word.txt.")},
		{Name: "use", Agent: terse, Prompt: func(c *steps.Context) (string, error) { return "Use " + c.Text("pick"), nil }},
	})
	fmt.Println(wf.Name(), wf.Check())
	// Output: words <nil>
}
