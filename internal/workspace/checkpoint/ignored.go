package checkpoint

import (
	"context"
	"os"
	"path"
	"slices"
)

func isIgnoreFile(name string) bool { return path.Base(name) == ".gitignore" }

// unignored returns the paths that pass for added, though the rules of the tree from ignore them: they may well have been there.
func (s store) unignored(ctx context.Context, from, to string, pairs []pair) (paths []string, _ error) {
	added := map[string]bool{}
	for _, p := range pairs {
		added[p.to.path] = !p.from.exists()
	}
	if !slices.ContainsFunc(pairs, func(p pair) bool { return p.from.exists() && isIgnoreFile(p.from.path) }) {
		return nil, nil
	}
	rules, err := os.MkdirTemp(string(s), "index-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(rules)
	err = s.withIndex(ctx, from, rules, func(x index) error {
		all, err := x.git(ctx, nil, "ls-files", "-z")
		if err == nil {
			_, err = x.git(ctx, slices.DeleteFunc(items(all), func(name string) bool { return !isIgnoreFile(name) }), "checkout-index", "-z", "--stdin")
		}
		if err == nil {
			_, err = x.git(ctx, nil, "read-tree", to)
		}
		if err == nil {
			all, err = x.git(ctx, nil, "ls-files", "-z", "--cached", "--ignored", "--exclude-per-directory=.gitignore")
		}
		paths = slices.DeleteFunc(items(all), func(name string) bool { return !added[name] })
		return err
	})
	return paths, err
}

// withPlaceholders returns a tree that has left some more paths out.
func (h holder) withPlaceholders(ctx context.Context, tree string, paths []string) (string, error) {
	return h.amend(ctx, tree, func(string) (entries []string, _ error) {
		for _, name := range paths {
			entries = append(entries, placeholderEntry(name, len(tree)))
		}
		return entries, nil
	})
}
