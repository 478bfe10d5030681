package graph

// nearest returns the node whose name is probably what name misspells, or nil.
// The distance is computed here because every flow program links this package and its dependencies.
func nearest(nodes []*node, name string) *node {
	want := []rune(fold(name))
	var best *node
	limit := min(3, len(want)/2+1)
	for _, n := range nodes {
		if d := distance(want, []rune(fold(n.name))); d < limit {
			best, limit = n, d
		}
	}
	return best
}

// distance counts the insertions, deletions and substitutions that turn a into b.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
