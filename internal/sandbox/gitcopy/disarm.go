package gitcopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// harmless has the usual settings of a new clone, none of which names a program.
var harmless = regexp.MustCompile(`^(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol|sparsecheckout\w*)|` +
	`extensions\.(objectformat|refstorage)|user\.(name|email)|(pull|color|gc)\.\w+|push\.(default|autosetupremote)|fetch\.prune|lfs\.repositoryformatversion|` +
	`remote\..*\.(url|fetch|tagopt)|branch\..*\.(remote|merge|rebase|vscode-merge-base))$`)

// redirecting has the entries of a git directory that bring in the settings or files of another.
var redirecting = []string{"commondir", "config.worktree", "modules", "worktrees", alternatesFile}

// Disarm makes a .git that a confined program may have written safe for the host's git, which would run its filters and hooks.
// It deletes nothing, and says what it has set aside.
func Disarm(ctx context.Context, dotGit string) (note string, _ error) {
	unsafe, safe, err := inspect(ctx, dotGit)
	if err != nil || len(unsafe) == 0 {
		return "", err
	}
	var moved []string
	for _, path := range slices.Backward(unsafe) {
		aside, err := SetAside(path)
		if err == nil && path == filepath.Join(dotGit, "config") {
			err = save(dotGit, "config", safe.String())
		}
		if err != nil {
			return "", err
		}
		moved = append(moved, aside)
	}
	return fmt.Sprintf("%s has appeared since a sandboxed agent began to work there, and could have had git run a program outside; if it is yours, take the ending off what is set aside: %s",
		dotGit, clip.Head(strings.Join(moved, ", "), 1000)), nil
}

// inspect returns the paths in a .git that could have git run a program or write elsewhere, and its harmless settings.
func inspect(ctx context.Context, dotGit string) (unsafe []string, safe config, err error) {
	err = walk(dotGit, func(path string, d fs.DirEntry) {
		name := strings.TrimPrefix(path, dotGit+"/")
		hook := filepath.Dir(name) == "hooks" && !strings.HasSuffix(name, ".sample")
		if !strings.HasSuffix(name, AsideSuffix) && (hook || slices.Contains(redirecting, name) || !d.IsDir() && (!d.Type().IsRegular() || path == dotGit)) {
			unsafe = append(unsafe, path)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	file := filepath.Join(dotGit, "config")
	if !slices.Contains(unsafe, dotGit) && !slices.Contains(unsafe, file) && git.Exists(file) {
		all, err := readConfig(ctx, "/", "--file", file, "--no-includes")
		if safe = slices.DeleteFunc(slices.Clone(all), func(s setting) bool { return !harmless.MatchString(s.key) }); err != nil || len(safe) < len(all) {
			unsafe = append(unsafe, file)
		}
	}
	return unsafe, safe, nil
}

// walk visits top and all below it, whatever modes the program gave its directories. It follows no link.
func walk(top string, visit func(path string, d fs.DirEntry)) error {
	return filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := d.Info(); err == nil && d.IsDir() && info.Mode()&0o700 != 0o700 {
			_ = os.Chmod(path, info.Mode()|0o700) // reading it fails next
		}
		visit(path, d)
		return nil
	})
}

// AsideSuffix ends the name of all that is set aside.
const AsideSuffix = ".untrusted"

// SetAside gives a file or directory a name that no program looks for, and returns it.
func SetAside(path string) (string, error) {
	aside := path + AsideSuffix
	for n := 2; git.Exists(aside); n++ {
		aside = fmt.Sprintf("%s.%d%s", path, n, AsideSuffix)
	}
	err := os.Rename(path, aside)
	// The program may have taken the right to write from the directory.
	if info, _ := os.Stat(filepath.Dir(path)); errors.Is(err, fs.ErrPermission) && info != nil && os.Chmod(filepath.Dir(path), info.Mode()|0o700) == nil {
		err = os.Rename(path, aside)
	}
	return aside, err
}
