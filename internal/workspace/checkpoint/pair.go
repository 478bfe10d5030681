package checkpoint

import (
	"context"
	"errors"
	"strings"
)

// side is a file in one of two trees.
type side struct{ path, mode, object string }

func (s side) exists() bool { return s.mode != "000000" }

// isRegular is false for a symbolic link, a placeholder, and a file that does not exist.
func (s side) isRegular() bool { return strings.HasPrefix(s.mode, "100") }

// pair is a file that differs between two trees. status is git's letter for it.
type pair struct {
	from, to side
	status   byte
}

// leftOut reports whether either checkpoint lacks the file's content.
func (p pair) leftOut() bool { return p.from.mode == placeholderMode || p.to.mode == placeholderMode }

var errOutput = errors.New("git diff-tree printed something unexpected")

// pairs returns the paths that differ between two trees, without looking for renames.
func (s store) pairs(ctx context.Context, from, to string) ([]pair, error) {
	out, err := s.git(ctx, "diff-tree", "-r", "-z", "--raw", from, to)
	if err != nil {
		return nil, err
	}
	pairs, _, err := parsePairs(items(out))
	return pairs, err
}

// parsePairs reads the output of --raw -z, and returns the items that follow it.
func parsePairs(items []string) (pairs []pair, rest []string, err error) {
	for len(items) > 0 && strings.HasPrefix(items[0], ":") {
		f, names := strings.Fields(items[0][1:]), 1 // two modes, two objects, the status
		if len(f) == 5 && f[4][0] == 'R' {
			names = 2
		}
		if len(f) != 5 || len(items) <= names {
			return nil, nil, errOutput
		}
		pairs = append(pairs, pair{side{items[1], f[0], f[2]}, side{items[names], f[1], f[3]}, f[4][0]})
		items = items[1+names:]
	}
	return pairs, items, nil
}
