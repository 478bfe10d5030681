package steps

import (
	"embed"
	"strings"

	"github.com/trellis-flow/trellis/graph/agent"
)

//go:embed prompts
var prompts embed.FS

func promptFile(name string) []byte {
	text, err := prompts.ReadFile("prompts/" + name)
	if err != nil {
		panic(err) // the names are constants
	}
	return text
}

// prompt fills in each {{key}} of a prompt file from pairs of key and text, in one pass, so that the text stays text.
func prompt(name string, pairs ...string) string {
	var replacements []string
	for i := 0; i+1 < len(pairs); i += 2 {
		replacements = append(replacements, "{{"+pairs[i]+"}}", pairs[i+1])
	}
	return strings.TrimSpace(strings.NewReplacer(replacements...).Replace(string(promptFile(name + ".md"))))
}

// get runs a call for a value that fits the named schema file.
func get[T any](c *Context, call agent.Call, schema string) (T, agent.Result, error) {
	options := append([]agent.Option{agent.Schema(promptFile(schema + ".json"))}, call.Options...)
	return agent.Get[T](c, call.Spec, call.Prompt, options...)
}

func bullets(items []string) string { return "- " + strings.Join(items, "\n- ") }
