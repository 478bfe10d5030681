package graph

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/trellis-flow/trellis/internal/schema"
)

// checker resolves a workflow's edges and collects its defects.
type checker struct {
	name    string
	pos     position
	nodes   []*node
	defects []Defect
	// guessed holds the likely targets of misspelt edges, so that one typo is one defect.
	guessed map[*edge]*node
}

const maxName = 128

var identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

func (c *checker) report(at position, node, format string, args ...any) {
	c.defects = append(c.defects, Defect{Node: node, File: at.file, Line: at.line, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) reportNode(n *node, format string, args ...any) {
	c.report(n.pos, n.name, format, args...)
}

func (c *checker) check() {
	c.guessed = map[*edge]*node{}
	if !identifier.MatchString(c.name) || len(c.name) > maxName {
		c.report(c.pos, "", "the name %q is not an identifier; use up to %d letters, digits and underscores, not starting with a digit", c.name, maxName)
	}
	for _, n := range c.nodes {
		var problems []error
		n.signature, problems = readSignature(n.fn)
		for _, p := range problems {
			c.reportNode(n, "%v", p)
		}
	}
	named := map[string]*node{}
	for _, n := range c.nodes {
		c.checkName(n, named)
		c.checkOptions(n)
		for _, e := range n.edges {
			c.resolve(n, e)
		}
		if n.valid {
			c.checkTypes(n)
		}
	}
	c.checkFinally()
	c.checkEarlyJoins()
	c.checkReachable()
}

func (c *checker) checkName(n *node, named map[string]*node) {
	switch first := named[n.name]; {
	case n.name == "":
		c.reportNode(n, "a node has no name; a closure needs graph.Name")
	case len(n.name) > maxName || strings.ContainsFunc(n.name, unicode.IsControl):
		c.report(n.pos, "", "the node name %q is over %d bytes or has a control character", n.name, maxName)
	case first != nil:
		c.reportNode(n, "the name is taken by the node at %s:%d; give one of them a graph.Name", filepath.Base(first.pos.file), first.pos.line)
	default:
		named[n.name] = n
	}
}

func (c *checker) checkOptions(n *node) {
	if n.retries < 0 {
		c.reportNode(n, "Retries is %d; it cannot be negative", n.retries)
	}
	if n.timeout < 0 {
		c.reportNode(n, "Timeout is %s; it cannot be negative", n.timeout)
	}
	if n.tolerate && !n.join {
		c.reportNode(n, "Tolerate is for joins; add graph.Join()")
	}
	if (n.first != nil || n.deadline != nil) && !n.join {
		c.reportNode(n, "First and Deadline are for joins; add graph.Join()")
	}
	if n.first != nil && *n.first < 1 {
		c.reportNode(n, "First is %d; it must be at least 1", *n.first)
	}
	if n.deadline != nil && *n.deadline <= 0 {
		c.reportNode(n, "Deadline is %s; it must be positive", *n.deadline)
	}
	if n.limit != nil && *n.limit < 1 {
		c.reportNode(n, "Limit is %d; it must be at least 1", *n.limit)
	}
	if n.join && n.start {
		c.reportNode(n, "a join cannot be the start, since no fan-out comes before it")
	}
	if n.join && n.valid && n.arrivalValue() == nil {
		c.reportNode(n, "a join's payload must be a []graph.Arrival[V]")
	}
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func (c *checker) resolve(n *node, e *edge) {
	want, tagged := e.field.Tag.Lookup("node")
	what := fmt.Sprintf("edge %s (node %q)", e.field.Name, want)
	if !tagged {
		want, what = e.field.Name, "edge "+e.field.Name
	}
	var alike []*node
	for _, m := range c.nodes {
		if m.name == want {
			e.target = m
			return
		}
		if !tagged && fold(m.name) == fold(want) && (len(alike) == 0 || alike[0].name != m.name) {
			alike = append(alike, m)
		}
	}
	if len(alike) == 1 {
		e.target = alike[0]
	} else if len(alike) > 1 {
		c.reportNode(n, "%s could be %s or %s; say which in a `node:\"…\"` tag", what, alike[0].name, alike[1].name)
	} else if guess := nearest(c.nodes, want); guess != nil {
		c.guessed[e] = guess
		c.reportNode(n, "%s names no node; did you mean %s?", what, guess.name)
	} else {
		c.reportNode(n, "%s names no node; pass that node to graph.New", what)
	}
}

func (c *checker) checkTypes(n *node) {
	if n.payload != nil {
		if err := schema.Carries(n.payload); err != nil {
			c.reportNode(n, "its payload %s cannot be passed as JSON: %v", schema.Name(n.payload), err)
		}
	}
	for _, e := range n.edges {
		if err := schema.Encodes(e.carries()); err != nil {
			c.reportNode(n, "the payload of edge %s cannot be passed as JSON: %v", e.field.Name, err)
		} else if e.target != nil && !fits(e.carries(), e.target.takes()) {
			c.reportNode(n, "edge %s carries %s, but node %s takes %s", e.field.Name, schema.Name(e.carries()), e.target.name, schema.Name(e.target.takes()))
		}
	}
	if !n.mayRoute() {
		c.checkPlainResult(n)
	}
}

func (c *checker) checkPlainResult(n *node) {
	if len(n.edges) > 1 {
		c.reportNode(n, "it has %d edges, but its result can never be a route; return a graph.Route", len(n.edges))
		return
	}
	if n.result != nil {
		if err := schema.Encodes(n.result); err != nil {
			c.reportNode(n, "its result %s cannot be passed as JSON: %v", schema.Name(n.result), err)
			return
		}
	}
	if len(n.edges) == 0 || n.edges[0].target == nil || n.edges[0].target.takes() == nil {
		return
	}
	switch e := n.edges[0]; {
	case n.result == nil && !mayOmit(e.target.takes()):
		c.reportNode(n, "it returns no value, but node %s, along its only edge, takes %s", e.target.name, schema.Name(e.target.takes()))
	case n.result != nil && !fits(n.result, e.carries()):
		c.reportNode(n, "it returns %s, but its only edge, %s, carries %s", schema.Name(n.result), e.field.Name, schema.Name(e.carries()))
	}
}

func (c *checker) checkReachable() {
	var queue []*node
	reached := map[string]bool{}
	for _, n := range c.nodes {
		if n.start {
			if len(queue) > 0 {
				c.reportNode(n, "node %s is already the start; keep one graph.Start()", queue[0].name)
			}
			queue, reached[n.name] = append(queue, n), true
		}
	}
	if len(queue) == 0 {
		c.report(c.pos, "", "it has no start; give one node graph.Start()")
		return
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, e := range queue[0].edges {
			for _, next := range []*node{e.target, c.guessed[e]} {
				if next != nil && !reached[next.name] {
					queue, reached[next.name] = append(queue, next), true
				}
			}
		}
	}
	for _, n := range c.nodes {
		if !reached[n.name] && n.name != "" && !n.finally {
			c.reportNode(n, "it is unreachable: no path of edges leads to it from the start")
		}
	}
}
