package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Range returns the trees whose diff is a change's, which the run holds. They are its checkpoints, but for two things.
// A file that has stopped being ignored is left out, so that undoing the diff does not delete it. And a changed file
// with a filter, such as that of Git LFS, is as git would commit it. That is the form to which git applies a patch.
func (r *Recorder) Range(ctx context.Context, run string, change wire.Change) (Range, error) {
	g := Range{change.Repository, change.Before.Tree, change.Last().Tree}
	if r == nil || g.From == g.To {
		return g, nil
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
	unignored, err := s.unignored(ctx, g.From, g.To, pairs)
	if err != nil {
		return g, err
	}
	// A worktree that is gone most likely had the attributes of its repository's first checkout.
	c, gone := checkoutOf(ctx, change)
	if gone != nil {
		c, gone = checkoutOf(ctx, wire.Change{Repository: g.Repository, Top: filepath.Dir(g.Repository)})
	}
	var filters map[string]string
	if gone == nil {
		filters, err = c.filtered(ctx, pairs)
	}
	if err != nil || len(filters)+len(unignored) == 0 {
		return g, cmp.Or(err, ctx.Err())
	}
	h, err := r.holder(ctx, run, g.Repository)
	if err == nil && len(unignored) > 0 {
		g.From, err = h.withPlaceholders(ctx, g.From, unignored)
	}
	var from, to []side
	for _, p := range pairs {
		if _, ok := filters[p.to.path]; ok {
			from, to = append(from, p.from), append(to, p.to)
		}
	}
	if err != nil || len(from) == 0 {
		return g, err
	}
	if g.From, err = h.clean(ctx, c, g.From, from, filters); err == nil {
		g.To, err = h.clean(ctx, c, g.To, to, filters)
	}
	return g, err
}

// filtered returns the paths whose content git converts, each with the first attribute that says so. Line ends do not count, since git apply takes either kind.
func (c checkout) filtered(ctx context.Context, pairs []pair) (map[string]string, error) {
	var input strings.Builder
	for _, p := range pairs {
		input.WriteString(p.to.path + "\x00")
	}
	out, err := git.Pipe(ctx, c.top, input.String(), "check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding")
	paths := map[string]string{}
	for f := items(out); len(f) >= 3; f = f[3:] { // path, attribute, value
		if _, seen := paths[f[0]]; !seen && f[2] != "unspecified" && f[2] != "unset" {
			paths[f[0]] = f[2]
		}
	}
	return paths, err
}

// clean returns a tree in which some files have been through their filters. Those are slow, so it remembers the answer.
func (h holder) clean(ctx context.Context, c checkout, tree string, files []side, filters map[string]string) (string, error) {
	s, memo := h.store(), digest(fmt.Sprint(tree, files))+".clean"
	if cleaned, err := os.ReadFile(s.path("holders", h.Name, memo)); err == nil {
		return string(cleaned), nil
	}
	tree, err := h.amend(ctx, tree, func(scratch string) (entries []string, _ error) {
		for _, f := range files {
			if f.isRegular() {
				object, err := s.cleanFile(ctx, c, f, filters[f.path], scratch)
				if err != nil {
					return nil, fmt.Errorf("running the filter of %q: %w", f.path, err)
				}
				entries = append(entries, f.mode+" "+object+"\t"+f.path)
			}
		}
		return entries, nil
	})
	if err != nil {
		return "", err
	}
	return tree, s.write([]byte(tree), "holders", h.Name, memo)
}

// cleanFile has the checkout's git, with the person's settings, write the filtered form of a file into the store.
func (s store) cleanFile(ctx context.Context, c checkout, f side, filter, scratch string) (object string, err error) {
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
	write.Args = []string{"git", "-c", "core.fsmonitor=", "-c", "core.safecrlf=false"}
	if filter == "lfs" { // which would take the size from the file that has the name now
		if err := os.WriteFile(scratch+".attributes", []byte("* filter=lfs -text\n"), 0o600); err != nil {
			return "", err
		}
		write.Args, f.path = append(write.Args, "-c", "core.attributesFile="+scratch+".attributes"), rand.Text()
	}
	write.Args = append(write.Args, "hash-object", "-w", "--path="+f.path, "--", scratch)
	write.Env = append(git.Environ(os.Environ()), "GIT_OBJECT_DIRECTORY="+s.path("objects"), "GIT_TERMINAL_PROMPT=0")
	return output(write, nil)
}
