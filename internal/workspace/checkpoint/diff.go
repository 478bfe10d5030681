package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Range is the two trees of a diff.
type Range struct{ Repository, From, To string }

// Now returns a change whose After is the files as they are, which the run then holds.
func (r *Recorder) Now(ctx context.Context, run string, change wire.Change) (wire.Change, error) {
	if !r.Enabled() {
		return change, errors.New("checkpoints are turned off")
	}
	c, err := checkoutOf(ctx, change)
	if err != nil {
		return change, err
	}
	h, err := r.holder(ctx, run, c.repository)
	if err != nil {
		return change, err
	}
	now, err := r.take(ctx, wire.TaskRef{}, h, c)
	if err == nil {
		change.After = now
	}
	return change, err
}

// share is that of the store, and fails with ErrGone unless both trees are in it.
func (g Range) share(ctx context.Context) (s store, unlock func(), err error) {
	s, gone := storeOf(g.Repository), fmt.Errorf("%w, %s", ErrGone, g.Repository)
	if !isObjectID(g.From) || !isObjectID(g.To) || !git.Exists(string(s)) {
		return s, nil, gone
	}
	if unlock, err = s.share(ctx); err != nil {
		return s, nil, err
	}
	types, err := output(s.command(ctx, "cat-file", "--batch-check=%(objecttype)"), strings.NewReader(g.From+"\n"+g.To+"\n"))
	if err == nil && types != "tree\ntree" {
		err = gone
	}
	if err != nil {
		unlock()
	}
	return s, unlock, err
}

// file is a pair with its counts of lines.
type file struct {
	pair
	added, removed int
	binary         bool
}

// listing is a whole diff without its patches. It never changes.
type listing struct {
	files []file
	total view.DiffStat
	// leftOut has the paths that differ, but whose content a checkpoint lacks.
	leftOut []string
}

// findRenames also bounds the files among which git looks for one that was renamed and changed.
var findRenames = []string{"-M", "-l1000"}

func (s store) listing(ctx context.Context, from, to string) (*listing, error) {
	out, err := s.git(ctx, slices.Concat([]string{"diff-tree", "-r", "-z", "--raw", "--numstat"}, findRenames, []string{from, to})...)
	if err != nil {
		return nil, err
	}
	pairs, counts, err := parsePairs(items(out))
	if err != nil {
		return nil, err
	}
	l := &listing{}
	for _, p := range pairs {
		n := 1
		if p.status == 'R' {
			n = 3 // the names are items of their own
		}
		if len(counts) < n {
			return nil, errOutput
		}
		f := file{pair: p, binary: strings.HasPrefix(counts[0], "-")}
		_, _ = fmt.Sscanf(counts[0], "%d\t%d", &f.added, &f.removed) // a binary file has none
		if counts = counts[n:]; p.leftOut() {
			l.leftOut = append(l.leftOut, p.to.path)
			continue
		}
		l.files = append(l.files, f)
		l.total = view.DiffStat{Files: len(l.files), Added: l.total.Added + f.added, Removed: l.total.Removed + f.removed}
	}
	return l, nil
}

// listing keeps the last few, since a reader asks for one diff page by page.
func (r *Recorder) listing(ctx context.Context, g Range) (*listing, error) {
	r.makeCache.Do(func() { r.listings, _ = lru.New[Range, *listing](8) })
	if l, ok := r.listings.Get(g); ok {
		return l, nil
	}
	l, err := storeOf(g.Repository).listing(ctx, g.From, g.To)
	if err == nil {
		r.listings.Add(g, l)
	}
	return l, err
}

// Selection is a part of a diff: Limit files after the first Skip, or else the one with Path.
type Selection struct {
	Skip, Limit int
	Path        string
	// Stat leaves the patches out.
	Stat bool
}

// Diff returns the Files, Total and Note of a diff. A page whose patches are large has fewer files than were asked for, but at least one.
func (r *Recorder) Diff(ctx context.Context, g Range, sel Selection) (view.Diff, error) {
	d := view.Diff{Files: []view.FileDiff{}}
	if r == nil {
		return d, ErrGone
	}
	s, unlock, err := g.share(ctx)
	if err != nil {
		return d, err
	}
	defer unlock()
	l, err := r.listing(ctx, g)
	if err != nil {
		return d, err
	}
	d.Total, d.Note = l.total, leftOutNote(l.leftOut)
	files, limit := l.files[min(sel.Skip, len(l.files)):], maxPatch
	if files = files[:min(sel.Limit, len(files))]; sel.Path != "" {
		files, limit = nil, maxSinglePatch
		// JSON has replaced the bytes of a name that are not UTF-8.
		if i := slices.IndexFunc(l.files, func(f file) bool { return f.to.path == sel.Path || string([]rune(f.to.path)) == sel.Path }); i >= 0 {
			files = l.files[i : i+1]
		}
	}
	if !sel.Stat {
		d.Files, err = patcher{s, g, limit}.page(ctx, files)
		return d, err
	}
	for _, f := range files {
		d.Files = append(d.Files, f.present())
	}
	return d, nil
}

func (f file) present() view.FileDiff {
	shown := view.FileDiff{Path: f.to.path, Status: view.FileModified, Added: f.added, Removed: f.removed, Binary: f.binary}
	switch f.status {
	case 'A':
		shown.Status = view.FileAdded
	case 'D':
		shown.Status = view.FileDeleted
	case 'R':
		shown.Status, shown.OldPath = view.FileRenamed, f.from.path
	}
	return shown
}

func leftOutNote(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return fmt.Sprintf("not compared, since a checkpoint leaves out what is new and over %d MB, ignored, not readable or not checked out: %s",
		maxNewFile>>20, clip.List(paths))
}

// Report adds a line to a run's log that counts what a change has changed.
func (r *Recorder) Report(ctx context.Context, ref wire.TaskRef, change wire.Change) {
	if r == nil || change.After.Tree == "" {
		return
	}
	var d view.Diff
	if change.Changed() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endLimit)
		defer cancel()
		g, err := r.Range(ctx, ref.Run, change)
		if err == nil {
			d, err = r.Diff(ctx, g, Selection{Stat: true})
		}
		if err != nil {
			r.logf(ctx, ref, "changed files, which cannot be counted: %v", err)
			return
		}
	}
	r.logf(ctx, ref, "changed %s", d.Total)
}
