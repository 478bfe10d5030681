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
// Where only running a node would show which fan-out a join closes, the run makes this check.
func (c *checker) checkEarlyJoins() {
	for _, n := range c.nodes {
		if n.fansOut() {
			c.checkJoinsAlong(n, n.edges, "its branches")
		} else if n.mayRoute() {
			// It may use one edge at a time. Whichever node has fanned out, the branches along one edge are of one fan-out.
			for _, e := range n.edges {
				c.checkJoinsAlong(n, []*edge{e}, "the branches along edge "+e.field.Name)
			}
		}
	}
}

func (n *node) fansOut() bool { return n.result == reflect.TypeFor[Fanout]() }

func (c *checker) checkJoinsAlong(n *node, edges []*edge, subject string) {
	joins := c.joinsAlong(edges)
	early := slices.IndexFunc(joins, func(j *node) bool { return j.first != nil || j.deadline != nil })
	if early >= 0 && len(joins) > 1 {
		c.reportNode(n, "%s can reach the joins %s and %s; a join with First or Deadline must be the only one of its fan-out",
			subject, joins[early].name, joins[(early+1)%len(joins)].name)
	}
}

// joinsAlong returns the joins that would close a fan-out along some edges.
func (c *checker) joinsAlong(edges []*edge) (joins []*node) {
	type place struct {
		node  *node
		depth int // of the fan-outs that are open, this one included
	}
	seen := map[place]bool{}
	var visit func(edges []*edge, depth int)
	visit = func(edges []*edge, depth int) {
		for _, e := range edges {
			next := place{e.target, depth}
			if next.node == nil {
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
			onward := next.node.edges
			if next.node.fansOut() {
				next.depth++
			} else if next.node.mayRoute() {
				onward = next.node.edgesToOuterJoins()
			}
			if !seen[next] && next.depth <= len(c.nodes) {
				seen[next] = true
				visit(onward, next.depth)
			}
		}
	}
	visit(edges, 1)
	return joins
}

// edgesToOuterJoins returns the edges that lead straight to a join which would not be that of the node's own fan-out.
// Its own would be the next join along another of its edges, or would lead on to another of its joins.
func (n *node) edgesToOuterJoins() []*edge {
	return slices.DeleteFunc(slices.Clone(n.edges), func(e *edge) bool {
		return e.target == nil || !e.target.join || slices.ContainsFunc(n.edges, func(other *edge) bool {
			if other.target == nil || other.target == e.target {
				return false
			}
			if other.target.join {
				return e.target.reaches(other.target, true)
			}
			return other.target.reaches(e.target, false)
		})
	})
}

// reaches reports whether some path of edges leads from the node to another.
func (n *node) reaches(to *node, throughJoins bool) bool {
	seen := map[*node]bool{}
	for queue := []*node{n}; len(queue) > 0; queue = queue[1:] {
		for _, e := range queue[0].edges {
			if next := e.target; next != nil && !seen[next] {
				if seen[next] = true; throughJoins || !next.join {
					queue = append(queue, next)
				}
			}
		}
	}
	return seen[to]
}
