package checkpoint

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Range returns the trees whose diff is a change's, which the run holds. They are its checkpoints, except that a changed file
// with a filter, such as that of Git LFS, is as git would commit it. That is the form to which git applies a patch.
func (r *Recorder) Range(ctx context.Context, run string, change wire.Change) (Range, error) {
	g := Range{change.Repository, change.Before.Tree, change.Last().Tree}
	if r == nil || g.From == g.To {
		return g, nil
	}
	// A worktree that is gone most likely had the attributes of its repository's first checkout.
	c, err := checkoutOf(ctx, change)
	if err != nil {
		if c, err = checkoutOf(ctx, wire.Change{Repository: g.Repository, Top: filepath.Dir(g.Repository)}); err != nil {
			return g, ctx.Err()
		}
	}
	s, unlock, err := g.share(ctx)
	if err != nil {
		return g, err
	}
	defer unlock()
	pairs, err := s.pairs(ctx, g.From, g.To)
	if err != nil {
		return g, err
	}
	filtered, err := c.filtered(ctx, pairs)
	if err != nil || len(filtered) == 0 {
		return g, err
	}
	var from, to []side
	for _, p := range pairs {
		if filtered[p.to.path] {
			from, to = append(from, p.from), append(to, p.to)
		}
	}
	h, err := r.holder(ctx, run, g.Repository)
	if err != nil {
		return g, err
	}
	if g.From, err = h.clean(ctx, c, g.From, from); err == nil {
		g.To, err = h.clean(ctx, c, g.To, to)
	}
	return g, err
}

// filtered returns the paths whose content git converts. Line ends do not count, since git apply takes either kind.
func (c checkout) filtered(ctx context.Context, pairs []pair) (map[string]bool, error) {
	var input strings.Builder
	for _, p := range pairs {
		input.WriteString(p.to.path + "\x00")
	}
	out, err := git.Pipe(ctx, c.top, input.String(), "check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding")
	paths := map[string]bool{}
	for f := items(out); len(f) >= 3; f = f[3:] { // path, attribute, value
		if f[2] != "unspecified" && f[2] != "unset" {
			paths[f[0]] = true
		}
	}
	return paths, err
}

// clean returns a tree in which some files have been through their filters. Those are slow, so it remembers the answer.
func (h holder) clean(ctx context.Context, c checkout, tree string, files []side) (string, error) {
	s, memo := h.store(), digest(fmt.Sprint(tree, files))+".clean"
	if cleaned, err := os.ReadFile(s.path("holders", h.Name, memo)); err == nil {
		return string(cleaned), nil
	}
	err := s.withIndex(ctx, tree, string(s), func(x index) (err error) {
		var entries []string
		for _, f := range files {
			if f.isRegular() {
				object, err := s.cleanFile(ctx, c, f, x.file+".content")
				if err != nil {
					return fmt.Errorf("running the filter of %q: %w", f.path, err)
				}
				entries = append(entries, f.mode+" "+object+"\t"+f.path)
			}
		}
		if _, err = x.git(ctx, entries, "update-index", "-z", "--index-info"); err == nil {
			tree, err = x.git(ctx, nil, "write-tree")
		}
		return err
	})
	if err == nil {
		err = s.hold(h.Name, tree)
	}
	if err != nil {
		return "", err
	}
	return tree, s.write([]byte(tree), "holders", h.Name, memo)
}

// cleanFile has the checkout's git, with the person's settings, write the filtered form of a file into the store.
func (s store) cleanFile(ctx context.Context, c checkout, f side, scratch string) (object string, err error) {
	content, err := os.Create(scratch)
	if err != nil {
		return "", err
	}
	defer content.Close()
	read := s.command(ctx, "cat-file", "blob", f.object)
	if read.Stdout = content; read.Run() != nil {
		return "", fmt.Errorf("cannot copy it to %s", scratch)
	}
	write := command(ctx, c.top, nil)
	write.Args = []string{"git", "-c", "core.fsmonitor=", "-c", "core.safecrlf=false", "hash-object", "-w", "--path=" + f.path, "--", scratch}
	write.Env = append(git.Environ(os.Environ()), "GIT_OBJECT_DIRECTORY="+s.path("objects"), "GIT_TERMINAL_PROMPT=0")
	return output(write, nil)
}
