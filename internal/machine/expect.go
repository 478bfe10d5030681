package machine

import "github.com/trellis-flow/trellis/internal/wire"

// expectedJoin names the join that would have closed a frame all of whose
// branches died, or "" if there is none. A branch died at node from, inside depth
// frames; the frame in question is the level-th of those.
//
// Whether a node that returns a Route fans out is known only once it has run, so this takes the
// shortest way to a node without edges on which every frame gets its join.
// Failing that, as in a loop that ends with graph.End, it takes the nearest join that fits.
func expectedJoin(g *wire.Graph, from string, depth, level int) string {
	type place struct {
		node  string
		depth int
		join  string // that closed the frame on the way here
	}
	nearest := ""
	queue := []place{{node: from, depth: depth}}
	seen := map[place]bool{queue[0]: true}
	for ; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		node := g.Node(p.node)
		if node == nil {
			continue
		}
		if len(node.Edges) == 0 && p.depth == 0 && p.join != "" {
			return p.join
		}
		if nearest == "" {
			nearest = p.join
		}
		for _, to := range node.Edges {
			target := g.Node(to)
			join := target != nil && target.Join
			for _, d := range depthsAfter(node, join, p.depth) {
				next := place{node: to, depth: d, join: p.join}
				if join {
					if next.depth--; d == level && next.join == "" {
						next.join = to
					}
				}
				if next.depth >= 0 && next.depth <= depth+len(g.Nodes) && !seen[next] {
					seen[next] = true
					queue = append(queue, next)
				}
			}
		}
	}
	return nearest
}

// depthsAfter lists, likeliest first, the depths at which a branch may leave a node.
func depthsAfter(node *wire.Node, toJoin bool, depth int) []int {
	switch {
	case node.FansOut:
		return []int{depth + 1}
	case node.MayFanOut && !toJoin:
		return []int{depth, depth + 1}
	}
	return []int{depth}
}
