package steps

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/trellis-flow/trellis/graph/agent"
)

// Goal returns a step that turns the value of the step called brief, a [Brief] or any text, into a
// checklist: a []string of at most eight checks. Within a run, only a person's amendment changes it.
// It is saved as notes/WORKFLOW/NAME.md, which later runs use for as long as the brief is the same.
func Goal(name, brief string) Step {
	g := goal{name, brief}
	return Step{
		Name: name, Agent: Judge(), Prompt: g.prompt, Reduce: g.save,
		hooks: hooks{needs: []string{brief}, brief: brief, cached: g.cached, runSession: g.runSession, newSession: true},
	}
}

type goal struct{ name, brief string }

// briefOf returns a step's value as a brief. Any other value is a brief's goal.
func briefOf(c *Context, name string) (b Brief, err error) {
	text := c.Text(name)
	if text == "" {
		return b, fmt.Errorf("there is no brief, since step %q has no value", name)
	}
	if json.Unmarshal(c.state.Names[name].Value, &b) != nil || !b.complete() {
		b = Brief{Goal: text}
	}
	return b, nil
}

// stamp ties a saved checklist to the brief that it was made from.
func stamp(b Brief) string { return "<!-- for the brief " + digest(b.String()) + " -->" }

var listItem = regexp.MustCompile(`^(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?(\S.*)`)

// parseChecks returns the items of a Markdown list. An indented line belongs to the item before it.
func parseChecks(text string) (checks []string) {
	for line := range strings.Lines(text) {
		if item := listItem.FindStringSubmatch(line); item != nil && oneLine(item[1]) != "" {
			checks = append(checks, oneLine(item[1]))
		} else if n := len(checks); n > 0 && (line[0] == ' ' || line[0] == '\t') {
			checks[n-1] = oneLine(checks[n-1] + line)
		}
	}
	return checks
}

func (g goal) cached(c *Context) (any, error) {
	if err := c.countOnce(); err != nil {
		return nil, err
	}
	brief, err := briefOf(c, g.brief)
	if err != nil {
		return nil, err
	}
	if _, err := c.Workbench(); err != nil {
		return nil, err
	}
	text, err := readText(notePath(c, g.name, ".md"))
	checks := parseChecks(text)
	if err != nil || len(checks) == 0 || !strings.Contains(text, stamp(brief)) {
		return nil, err
	}
	c.logf("The brief is unchanged, so the saved checklist is used:\n%s", bullets(checks))
	return checks, nil
}

func (g goal) prompt(c *Context) (string, error) {
	brief, err := briefOf(c, g.brief)
	return prompt("goal", "brief", brief.String()), err
}

// runSession makes the checklist the Result's Text, for a gate to read and for save to keep.
func (g goal) runSession(c *Context, call agent.Call, _ []agent.Option) (agent.Result, error) {
	list, res, err := get[struct {
		Checks []string `json:"checks"`
	}](c, call, "checklist")
	if err == nil {
		for i, check := range list.Checks {
			list.Checks[i] = oneLine(check)
		}
		res.Text = bullets(list.Checks)
	}
	return res, err
}

func (g goal) save(c *Context, res agent.Result) (any, error) {
	brief, err := briefOf(c, g.brief)
	if err != nil {
		return nil, err
	}
	c.logf("The checklist is:\n%s", res.Text)
	return parseChecks(res.Text), writeText(notePath(c, g.name, ".md"), "# Checklist\n\n"+res.Text+"\n\n"+stamp(brief)+"\n")
}
