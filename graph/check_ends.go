package graph

import (
	"reflect"
	"slices"

	"github.com/trellis-flow/trellis/internal/schema"
)

func (c *checker) checkFinally() {
	var first *node
	for _, n := range c.nodes {
		for _, e := range n.edges {
			if e.target != nil && e.target.finally {
				c.reportNode(n, "edge %s leads to the Finally node, which runs only when the run ends; remove the edge", e.field.Name)
			}
		}
		if !n.finally {
			continue
		}
		if first != nil {
			c.reportNode(n, "node %s is already the Finally node; keep one graph.Finally()", first.name)
		} else {
			first = n
		}
		if n.start || n.join {
			c.reportNode(n, "the Finally node cannot be the start or a join")
		} else if n.payload != nil && pointee(n.payload) != reflect.TypeFor[Ending]() {
			c.reportNode(n, "the Finally node takes a graph.Ending or nothing, not %s", schema.Name(n.payload))
		}
		if len(n.edges) > 0 {
			c.reportNode(n, "the Finally node cannot have edges")
		}
	}
}

// checkEarlyJoins reports a fan-out whose branches can reach an early join and another one.
// Where only running a node would show whether it fans out, the run makes this check.
func (c *checker) checkEarlyJoins() {
	for _, n := range c.nodes {
		if n.result != reflect.TypeFor[Fanout]() {
			continue
		}
		joins := c.joinsAfter(n)
		early := slices.IndexFunc(joins, func(j *node) bool { return j.first != nil || j.deadline != nil })
		if early >= 0 && len(joins) > 1 {
			c.reportNode(n, "its branches can reach the joins %s and %s; a join with First or Deadline must be the only one of its fan-out",
				joins[early].name, joins[(early+1)%len(joins)].name)
		}
	}
}

// joinsAfter returns the joins that would close a fan-out of from.
func (c *checker) joinsAfter(from *node) (joins []*node) {
	type place struct {
		node  *node
		depth int // of the fan-outs that are open, that of from included
	}
	seen := map[place]bool{}
	var visit func(p place, directOnly bool)
	visit = func(p place, directOnly bool) {
		for _, e := range p.node.edges {
			next := place{e.target, p.depth}
			if next.node == nil || (directOnly && !next.node.join) {
				continue
			}
			if next.node.join {
				if next.depth--; next.depth == 0 {
					if !slices.Contains(joins, next.node) {
						joins = append(joins, next.node)
					}
					continue
				}
			}
			fansOut := next.node.result == reflect.TypeFor[Fanout]()
			if fansOut {
				next.depth++
			}
			if !seen[next] && next.depth <= len(c.nodes) {
				seen[next] = true
				visit(next, !fansOut && next.node.mayRoute())
			}
		}
	}
	visit(place{from, 1}, false)
	return joins
}
