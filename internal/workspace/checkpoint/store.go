package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// store is the path of a bare repository inside another's git directory. It borrows no objects, so nothing that is
// done to the other can harm it. Besides git's own files it has:
//
//	refs/holders/HOLDER/TREE  a run's hold on a checkpoint
//	holders/HOLDER/           the run's changes by name, and the files that its log has named
//	checkouts/DIGEST/         a checkout's index, its path, and the tree that the index last gave
type store string

func storeOf(repository string) store {
	return store(filepath.Join(repository, "trellis", "checkpoints"))
}

func (s store) path(elems ...string) string {
	return filepath.Join(append([]string{string(s)}, elems...)...)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// attributes outranks a checkout's own, so that files go in and come out byte for byte.
const attributes = "* -text -ident -filter !eol !working-tree-encoding !diff\n"

// create makes the store unless it exists. The caller shares its lock.
func (s store) create(ctx context.Context, objectFormat string) error {
	if git.Exists(string(s)) {
		return nil
	}
	temp, err := os.MkdirTemp(filepath.Dir(string(s)), "new-checkpoints-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	fresh := store(filepath.Join(temp, "store"))
	if _, err := output(command(ctx, temp, nil, "init", "--quiet", "--bare", "--template=", "--object-format="+objectFormat, string(fresh)), nil); err != nil {
		return err
	}
	if err := fresh.write([]byte(attributes), "info", "attributes"); err != nil {
		return err
	}
	if err := os.Rename(string(fresh), string(s)); err != nil && !git.Exists(string(s)) {
		return err
	}
	return nil
}

// write replaces a file of the store in one step.
func (s store) write(data []byte, elems ...string) error {
	path := s.path(elems...)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o666, renameio.WithTempDir(string(s)))
}

// hold keeps a tree until its holder is deleted. The ref is written as a file, since git would leave a lock in a crash.
func (s store) hold(holder, tree string) error {
	if s.holds(holder, tree) {
		return nil
	}
	return s.write([]byte(tree+"\n"), "refs", "holders", holder, tree)
}

func (s store) holds(holder, tree string) bool {
	return isObjectID(tree) && git.Exists(s.path("refs", "holders", holder, tree))
}

func isObjectID(id string) bool {
	_, err := hex.DecodeString(id)
	return err == nil && (len(id) == 40 || len(id) == 64)
}

const lockPoll = 5 * time.Millisecond

// share waits until no objects are being deleted, and keeps it so.
func (s store) share(ctx context.Context) (unlock func(), err error) {
	return s.lock(ctx, (*flock.Flock).TryRLockContext)
}

// lock passes a gate first, so that a stream of checkpoints cannot keep a deletion waiting.
func (s store) lock(ctx context.Context, take func(*flock.Flock, context.Context, time.Duration) (bool, error)) (unlock func(), err error) {
	if err := os.Mkdir(filepath.Dir(string(s)), 0o777); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	gate, lock := flock.New(string(s)+".gate"), flock.New(string(s)+".lock")
	if _, err := gate.TryLockContext(ctx, lockPoll); err != nil {
		return nil, err
	}
	defer gate.Close()
	if _, err := take(lock, ctx, lockPoll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// settings are all that git is told in a store, where it reads none of a person's.
var settings = []string{
	"-c", "core.attributesFile=/dev/null", "-c", "core.quotePath=false", "-c", "core.protectNTFS=false", "-c", "core.compression=1",
	"-c", "core.fsync=objects", "-c", "core.fsyncMethod=batch", "-c", "index.version=4", "-c", "index.skipHash=true",
}

func command(ctx context.Context, dir string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(settings, args)...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	inherited := slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_EXEC_PATH=")
	})
	cmd.Env = slices.Concat(inherited, env, []string{
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1", "GIT_DEFAULT_REF_FORMAT=files", "LANGUAGE=C",
	})
	return cmd
}

func (s store) command(ctx context.Context, args ...string) *exec.Cmd {
	return command(ctx, string(s), []string{"GIT_DIR=" + string(s)}, args...)
}

// git runs a command that needs neither files nor an index.
func (s store) git(ctx context.Context, args ...string) (string, error) {
	return output(s.command(ctx, args...), nil)
}

// output returns what a git command prints, without the last newline.
func output(cmd *exec.Cmd, input io.Reader) (string, error) {
	var stdout strings.Builder
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", failure(cmd, err, &stderr)
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

func failure(cmd *exec.Cmd, err error, stderr *bytes.Buffer) error {
	args := cmd.Args[1:]
	for args[0] == "-c" {
		args = args[2:]
	}
	return fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
}

// items splits output in which each item ends with a NUL.
func items(out string) []string {
	if out == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")
}

// index is an index file of a store, with the directory whose files it describes.
type index struct {
	store     store
	file, top string
}

// git runs a command that reads the items of input, each ended by a NUL.
func (x index) git(ctx context.Context, input []string, args ...string) (string, error) {
	cmd := command(ctx, x.top, []string{"GIT_DIR=" + string(x.store), "GIT_WORK_TREE=" + x.top, "GIT_INDEX_FILE=" + x.file}, args...)
	if len(input) == 0 {
		return output(cmd, nil)
	}
	return output(cmd, strings.NewReader(strings.Join(input, "\x00")+"\x00"))
}

// withIndex calls use with a temporary index that holds a tree.
func (s store) withIndex(ctx context.Context, tree, top string, use func(index) error) error {
	temp, err := os.MkdirTemp(string(s), "index-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	x := index{s, filepath.Join(temp, "index"), top}
	if _, err := x.git(ctx, nil, "read-tree", tree); err != nil {
		return err
	}
	return use(x)
}

// amend returns a tree with some entries replaced, which h then holds. entries is given a scratch file, and returns input for update-index --index-info.
func (h holder) amend(ctx context.Context, tree string, entries func(scratch string) ([]string, error)) (string, error) {
	s := h.store()
	err := s.withIndex(ctx, tree, string(s), func(x index) error {
		input, err := entries(x.file + ".content")
		if err != nil {
			return err
		}
		if _, err = x.git(ctx, input, "update-index", "-z", "--index-info"); err == nil {
			tree, err = x.git(ctx, nil, "write-tree")
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return tree, s.hold(h.Name, tree)
}
