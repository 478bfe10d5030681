package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// maxNewFile is the size past which an untracked file is left out.
const maxNewFile = 10 << 20

// A path that is left out of a checkpoint has a placeholder in its tree, so that it does not pass for a deleted one.
// A placeholder is a link to a commit, the one kind of entry that needs no object, and no other entry is of that kind.
const placeholderMode = git.GitlinkMode

func placeholderEntry(name string, idLength int) string {
	return placeholderMode + " " + strings.Repeat("1", idLength) + "\t" + name
}

// omission is a file that a person would expect in a checkpoint, and the reason why it is not.
type omission struct{ path, reason string }

// snapshot is a checkpoint that nothing holds yet.
type snapshot struct {
	wire.Checkpoint
	omitted []omission
}

// snapshot records a checkout. The caller shares the store's lock.
func (s store) snapshot(ctx context.Context, c checkout) (snap snapshot, err error) {
	if err := s.create(ctx, c.objectFormat); err != nil {
		return snap, err
	}
	dir := s.path("checkouts", digest(c.top))
	if !git.Exists(filepath.Join(dir, "top")) {
		s.dropStaleIndexes()
		if err := s.write([]byte(c.top), "checkouts", digest(c.top), "top"); err != nil {
			return snap, err
		}
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return snap, err
	}
	defer lock.Close()
	x := index{s, filepath.Join(dir, "index"), c.top}
	_ = os.Remove(filepath.Join(dir, "tree"))
	// A file that is written while git reads it fails one try. A damaged index fails all but the last.
	const tries = 3
	for try := 1; try <= tries; try++ {
		if _ = os.Remove(x.file + ".lock"); try == tries {
			_ = os.Remove(x.file)
		}
		if snap, err = x.update(ctx, c); err == nil {
			return snap, os.WriteFile(filepath.Join(dir, "tree"), []byte(snap.Tree), 0o666)
		} else if ctx.Err() != nil {
			return snap, context.Cause(ctx)
		}
	}
	return snap, err
}

// dropStaleIndexes frees the indexes of checkouts that are gone.
func (s store) dropStaleIndexes() {
	entries, _ := os.ReadDir(s.path("checkouts"))
	for _, e := range entries {
		if top, err := os.ReadFile(s.path("checkouts", e.Name(), "top")); err == nil && !git.Exists(string(top)) {
			_ = os.RemoveAll(s.path("checkouts", e.Name()))
		}
	}
}

// update brings the index up to date with the files, of which it reads only those that have been touched.
func (x index) update(ctx context.Context, c checkout) (snap snapshot, err error) {
	snap.At = time.Now().UTC()
	var (
		wg               sync.WaitGroup
		errs             [3]error
		entries, touched string
		listed           = map[string]kind{}
	)
	wg.Go(func() { errs[0] = c.list(ctx, "", tracked, listed) })
	wg.Go(func() {
		touched, errs[1] = x.git(ctx, nil, "diff-files", "-z", "--name-only", "--ignore-submodules")
	})
	entries, errs[2] = x.git(ctx, nil, "ls-files", "-z", "--stage")
	snap.Head = git.Resolve(ctx, c.top, "HEAD")
	if wg.Wait(); errors.Join(errs[:]...) != nil {
		return snap, errors.Join(errs[:]...)
	}

	e := edits{files: walker{top: c.top}, idLength: 40}
	if c.objectFormat == "sha256" {
		e.idLength = 64
	}
	stale := map[string]bool{}
	for _, name := range items(touched) {
		stale[name] = true
	}
	for _, line := range items(entries) {
		about, name, _ := strings.Cut(line, "\t")
		switch k := listed[name]; {
		case strings.HasPrefix(about, placeholderMode):
			e.consider(name, k, placeholder)
		case stale[name]:
			e.consider(name, k, outdated)
		case k != tracked:
			e.consider(name, k, current)
		}
		delete(listed, name)
	}
	for name, k := range listed {
		e.consider(name, k, none)
	}
	if err := x.apply(ctx, e); err != nil {
		return snap, err
	}
	snap.omitted = e.omitted
	snap.Tree, err = x.git(ctx, nil, "write-tree")
	return snap, err
}

// entry is what an index has for a path.
type entry uint8

const (
	none entry = iota
	placeholder
	outdated
	current
)

// edits is what an index needs in order to match the files.
type edits struct {
	files    walker
	idLength int
	// entries is input for update-index --index-info, and reread has the files to hash.
	entries, reread []string
	omitted         []omission
}

func (e *edits) consider(name string, k kind, has entry) {
	info := e.files.lstat(name)
	isLink := info != nil && info.Mode()&fs.ModeSymlink != 0
	isFile := isLink || (info != nil && info.Mode().IsRegular())
	switch {
	case k == foreign, k == sparse && info == nil, k == unlisted && isFile:
		// The last has come to be ignored since an earlier checkpoint.
	case k == untracked && isFile && info.Size() > maxNewFile:
		e.omitted = append(e.omitted, omission{name, fmt.Sprintf("new and over %d MB", maxNewFile>>20)})
	case has == current && isFile:
		return
	case k != unlisted && !isLink && (isFile || info == nil) && e.files.forbidden(name):
		e.omitted = append(e.omitted, omission{name, "not readable"})
	case isFile:
		e.reread = append(e.reread, name)
		return
	default:
		if has != none {
			e.entries = append(e.entries, "0 "+strings.Repeat("0", e.idLength)+"\t"+name)
		}
		return
	}
	if has != placeholder {
		e.entries = append(e.entries, placeholderEntry(name, e.idLength))
	}
}

func (x index) apply(ctx context.Context, e edits) error {
	if len(e.entries) > 0 {
		if _, err := x.git(ctx, e.entries, "update-index", "-z", "--index-info"); err != nil {
			return err
		}
	}
	if len(e.reread) == 0 {
		return nil
	}
	slices.Sort(e.reread) // git inserts into an array
	args := []string{"update-index", "-z", "--add", "--remove", "--replace", "--stdin"}
	if x.store.wantsPack(ctx, len(e.reread)) {
		args = append([]string{"-c", "core.bigFileThreshold=1"}, args...)
	}
	_, err := x.git(ctx, e.reread, args...)
	return err
}

// wantsPack reports whether files are best streamed into one pack, as those of a large first checkpoint are.
// Later, most are in the store already, which git finds out sooner if it does not stream.
func (s store) wantsPack(ctx context.Context, files int) bool {
	if files < 200 {
		return false
	}
	if packs, _ := os.ReadDir(s.path("objects", "pack")); len(packs) > 0 {
		return false
	}
	var major, minor int
	version, _ := s.git(ctx, "version")
	_, _ = fmt.Sscanf(version, "git version %d.%d", &major, &minor)
	return major > 2 || minor >= 37 // an older one makes a pack of each file
}
