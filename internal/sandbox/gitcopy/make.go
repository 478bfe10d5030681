// Package gitcopy gives a confined program a git directory of its own, and takes its commits back.
//
// Mounts alone cannot let git commit to one branch: it renames files in the directories that hold every other ref,
// and whoever can add objects can delete them. So the program works on a copy, which borrows the repository's objects.
package gitcopy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// The parts of a copy's directory. Each of the first two has a .git: the program's, and one that stays as that began.
const (
	workDir    = "work"
	startDir   = "start"
	recordFile = "copy.json"
	// givenDir has the settings that the program was given, and leftConfig those that it left.
	givenDir   = "given"
	leftConfig = "left.config"
)

// ErrNoCheckout is the error for a directory whose .git is not one that git will use.
var ErrNoCheckout = errors.New("it is no checkout")

// Options say what to copy.
type Options struct {
	// Top is the checkout, and Dir the directory to make.
	Top, Dir string
	// Objects is where the program will see the repository's objects.
	Objects string
	// Refs, which ends in a slash, is the folder in which the program's other refs are kept from one copy to the next.
	Refs string
	// Root is where the program may write, if anywhere. Covered has the paths there that it may not, besides Result.Trusted.
	Root    string
	Covered []string
	// Own says that Trellis has made the checkout.
	Own bool
}

// record is what Collect needs. Its JSON names are stored.
type record struct {
	Top    string `json:"top"`
	GitDir string `json:"git_dir"`
	Common string `json:"common"`
	LFS    string `json:"lfs"`
	Format string `json:"format"`
	Refs   string `json:"refs"`
	// Branch is the one ref that the program may move, or "". Commit is where HEAD was, or "".
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// Writable and Covered are relative to Top. The program may write in the first, unless it is ReadOnly.
	Writable string   `json:"writable"`
	ReadOnly bool     `json:"read_only"`
	Covered  []string `json:"covered"`
	Own      bool     `json:"own"`
}

// Result says how to show a copy to the program.
type Result struct {
	// Copy goes in place of GitDir. Common is the directory that the repository's checkouts share.
	Copy, GitDir, Common string
	// Hooks is a directory with the repository's hooks, and LFS that of its large files, which may be absent.
	Hooks, LFS string
	// Trusted has the paths from which the host's git takes settings or hooks, and Submodules the directory of each.
	Trusted, Submodules []string
}

// Make copies the git directory of a checkout.
func Make(ctx context.Context, o Options) (Result, error) {
	out, err := git.Run(ctx, o.Top, "rev-parse", "--path-format=absolute", "--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--git-path", "hooks", "--show-object-format")
	found := strings.Split(out, "\n")
	if err != nil || len(found) != 5 || !git.SameFile(found[0], o.Top) {
		return Result{}, errors.Join(ErrNoCheckout, err)
	}
	r := record{Top: o.Top, GitDir: found[1], Common: found[2], Format: found[4], Refs: o.Refs, Own: o.Own, ReadOnly: o.Root == ""}
	if rest, ok := strings.CutPrefix(o.Root, o.Top+"/"); ok {
		r.Writable = rest
	}
	work, start := filepath.Join(o.Dir, workDir, ".git"), filepath.Join(o.Dir, startDir, ".git")
	config, err := readConfig(ctx, o.Top)
	if err != nil {
		return Result{}, err
	}
	if r.LFS = filepath.Join(cmp.Or(config.value("lfs.storage"), "lfs"), "objects"); !filepath.IsAbs(r.LFS) {
		r.LFS = filepath.Join(r.Common, r.LFS)
	}
	now, err := readState(ctx, o.Top)
	if err != nil {
		return Result{}, err
	}
	r.Branch, r.Commit = cmp.Or(now.branch, now.symbolic[o.Refs+ownRef]), now.commit
	left := now.take(o.Refs)
	maps.DeleteFunc(now.refs, func(name, _ string) bool { return name == stashRef || strings.HasPrefix(name, Folder) })
	if err := r.fill(start, now); err != nil {
		return Result{}, err
	}
	resumes, err := copyStateDirs(filepath.Join(r.shelf(), now.commit), work)
	if err != nil {
		return Result{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if strings.HasPrefix(name, stashFolder) {
			now.stash = append(now.stash, left[name])
		} else if name != ownRef {
			if now.refs["refs/"+name] = left[name]; now.branch == "" && !resumes && left[name] == now.commit && strings.HasPrefix(name, "heads/") {
				now.branch = "refs/" + name
			}
		}
	}
	result := Result{Copy: work, GitDir: r.GitDir, Common: r.Common, Hooks: filepath.Join(r.Common, "hooks"), LFS: r.LFS, Trusted: trusted(config, found[3])}
	if info, err := os.Stat(result.Hooks); err != nil || !info.IsDir() {
		result.Hooks = filepath.Join(start, "hooks")
		if err := os.Mkdir(result.Hooks, 0o700); err != nil {
			return Result{}, err
		}
	}
	for _, e := range now.index {
		if e.Mode == git.GitlinkMode {
			result.Submodules = append(result.Submodules, filepath.Join(o.Top, e.Path))
		}
	}
	for _, path := range slices.Concat(o.Covered, result.Trusted) {
		path, _ = filepath.EvalSymlinks(path) // one that is absent has nothing to pass over
		if name, ok := strings.CutPrefix(path, o.Top+"/"); ok && !below(name, ".git") {
			r.Covered = append(r.Covered, name)
		}
	}
	if err := r.fill(work, now); err != nil {
		return Result{}, err
	}
	sparse, err := r.passOver(ctx, work, now.index, config)
	given := filepath.Join(o.Dir, givenDir)
	raw, _ := json.Marshal(r) //nolint:errchkjson // it has only strings and flags
	return result, cmp.Or(err, save(work, "config", config.forCopy(r, sparse)), save(work, alternatesFile, o.Objects+"\n"),
		copyFile(work, given, "config"), copyFile(work, given, sparseFile), renameio.WriteFile(filepath.Join(o.Dir, recordFile), raw, 0o600))
}

// trusted returns the files of a checkout's settings, and its hooks with what each links to.
func trusted(c config, hooks string) []string {
	paths := append(c.files(), hooks)
	entries, _ := os.ReadDir(hooks) // there may be none
	for _, e := range entries {
		if e.Type() == fs.ModeSymlink {
			paths = append(paths, filepath.Join(hooks, e.Name()))
		}
	}
	return paths
}

const alternatesFile = "objects/info/alternates"

// fill makes a git directory that has s, in which the host can run git.
func (r record) fill(gitDir string, s state) error {
	var (
		refs, log strings.Builder
		err       error
	)
	for _, name := range slices.Sorted(maps.Keys(s.refs)) {
		if target := s.symbolic[name]; target != "" && strings.HasPrefix(name, "refs/remotes/") {
			err = errors.Join(err, save(gitDir, name, "ref: "+target+"\n"))
		} else {
			fmt.Fprintln(&refs, s.refs[name], name)
		}
	}
	err = errors.Join(err, os.MkdirAll(filepath.Join(gitDir, "refs"), 0o700), r.secure(gitDir), save(gitDir, "packed-refs", refs.String()))
	if s.branch != "" {
		err = errors.Join(err, save(gitDir, "HEAD", "ref: "+s.branch+"\n"))
	} else {
		err = errors.Join(err, save(gitDir, "HEAD", s.commit+"\n"))
	}
	for i, commit := range s.stash {
		fmt.Fprintf(&log, "%s %s Trellis <trellis@localhost> %d +0000\tstashed earlier in this session\n", strings.Repeat("0", len(commit)), commit, i+1)
		err = errors.Join(err, save(gitDir, stashRef, commit+"\n"), save(gitDir, "logs/"+stashRef, log.String()))
	}
	shared, _ := fs.Glob(os.DirFS(r.GitDir), "sharedindex.*") // the pattern is sound
	for _, name := range slices.Concat([]string{"index", sparseFile}, shared, stateFiles) {
		err = errors.Join(err, copyFile(r.GitDir, gitDir, name))
	}
	for _, name := range []string{"shallow", "info/exclude", "info/attributes"} {
		err = errors.Join(err, copyFile(r.Common, gitDir, name))
	}
	return err
}

// secure gives a git directory settings that run nothing, and the repository's objects.
func (r record) secure(gitDir string) error {
	return errors.Join(save(gitDir, "config", formatOf(r.Format).String()), save(gitDir, alternatesFile, filepath.Join(r.Common, "objects")+"\n"))
}

func save(dir, name, text string) error {
	path := filepath.Join(dir, name)
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o666))
}

// copyFile passes over a file that is absent. It keeps the time, by which git knows which entries of an index to doubt.
func copyFile(from, to, name string) error {
	info, err := os.Stat(filepath.Join(from, name))
	if err != nil {
		return nil //nolint:nilerr // git does without it too
	}
	text, err := os.ReadFile(filepath.Join(from, name))
	return cmp.Or(err, save(to, name, string(text)), os.Chtimes(filepath.Join(to, name), info.ModTime(), info.ModTime()))
}
