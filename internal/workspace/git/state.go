package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// GitlinkMode is the mode of an entry that points at a commit of another repository.
const GitlinkMode = "160000"

// CommonDir returns the git directory that the worktrees of the repository around dir share.
func CommonDir(ctx context.Context, dir string) (string, error) {
	return Run(ctx, dir, "rev-parse", "--path-format=absolute", "--git-common-dir")
}

// Resolve returns the object that rev names, or "" if it names none.
func Resolve(ctx context.Context, dir, rev string) string {
	id, err := Run(ctx, dir, "rev-parse", "--quiet", "--verify", "--end-of-options", rev)
	if err != nil {
		return ""
	}
	return id
}

// IsAncestor reports whether the history of descendant holds commit.
func IsAncestor(ctx context.Context, dir, commit, descendant string) bool {
	_, err := Run(ctx, dir, "merge-base", "--is-ancestor", commit, descendant)
	return err == nil
}

// Dirty reports whether the checkout around dir has uncommitted changes or untracked files.
func Dirty(ctx context.Context, dir string) bool {
	changes, err := Run(ctx, dir, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal")
	return err == nil && changes != ""
}

// IsCheckout reports whether dir is the top of a repository's files. Elsewhere, git would act on a repository above it.
func IsCheckout(ctx context.Context, dir string) bool {
	if !Exists(filepath.Join(dir, ".git")) {
		return false
	}
	top, err := Run(ctx, dir, "rev-parse", "--show-toplevel")
	return err == nil && SameFile(top, dir)
}

// Exists reports whether anything is at path, if only a broken link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// SameFile reports whether two paths lead to one file that exists.
func SameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// UnderWay returns the git command that has been begun and not finished in the worktree with that git directory, or "".
func UnderWay(gitDir string) string {
	for _, sign := range [][2]string{
		{"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"}, {"rebase-merge", "rebase"}, {"REVERT_HEAD", "revert"},
		{"CHERRY_PICK_HEAD", "cherry-pick"}, {"sequencer", "cherry-pick"}, {"BISECT_START", "bisect"}, {"MERGE_HEAD", "merge"},
	} {
		if Exists(filepath.Join(gitDir, sign[0])) {
			return sign[1]
		}
	}
	return ""
}

// AwaitIndex gives another program, such as an editor, a moment to let go of the index.
// A lock that stays is left for git to report, since nothing shows that its holder has ended.
func AwaitIndex(gitDir string) {
	for end := time.Now().Add(2 * time.Second); Exists(filepath.Join(gitDir, "index.lock")) && time.Now().Before(end); {
		time.Sleep(20 * time.Millisecond)
	}
}

// SubmoduleName returns the name of the submodule at path, or "" if it is not
// declared. The option says which .gitmodules to read, as git config takes it.
func SubmoduleName(ctx context.Context, top, option, path string) string {
	entries, _ := List(ctx, top, "config", option, "-z", "--get-regexp", `^submodule\..*\.path$`)
	for _, entry := range entries {
		if key, ok := strings.CutSuffix(entry, ".path\n"+path); ok {
			return strings.TrimPrefix(key, "submodule.")
		}
	}
	return ""
}

// Entry is a path in the index.
type Entry struct {
	Path, Mode, Object string
	// Stage is "0", or in a conflict "1" for the base, "2" for ours and "3" for theirs.
	Stage string
	// AssumeUnchanged and SkipWorktree each keep git from looking at the file.
	AssumeUnchanged, SkipWorktree bool
}

// Index returns the entries of the checkout whose top is dir.
func Index(ctx context.Context, dir string) ([]Entry, error) {
	// In a sparse checkout, git would not show the flag of a file that is present.
	lines, err := List(ctx, dir, "-c", "core.sparseCheckout=false", "ls-files", "--stage", "-v", "-z")
	entries := make([]Entry, len(lines))
	for i, line := range lines {
		about, path, _ := strings.Cut(line, "\t")
		f := strings.Fields(about) // tag, mode, object, stage
		tag := strings.ToUpper(f[0])
		entries[i] = Entry{Path: path, Mode: f[1], Object: f[2], Stage: f[3], AssumeUnchanged: tag != f[0], SkipWorktree: tag == "S"}
	}
	return entries, err
}
