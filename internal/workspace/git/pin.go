package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// A pin is a ref, refs/trellis/RUN/BRANCH, that says what the name of a branch means to one run.
const pinRoot = "refs/trellis/"

var unsafeInRef = regexp.MustCompile(`[^a-z0-9_-]`)

// Slug makes an id safe in a branch's name and on a disk that ignores case, and keeps different ids apart.
func Slug(id string) string {
	if safe := unsafeInRef.ReplaceAllString(strings.ToLower(id), "_"); safe != id || id == "" {
		sum := sha256.Sum256([]byte(id))
		return fmt.Sprintf("%s-%x", safe, sum[:4])
	}
	return id
}

func pinRef(run, branch string) string { return pinRoot + Slug(run) + "/" + branch }

// pinMark is a file that exists if the run may have pins, so that deleting any other run needs no git.
func pinMark(repository, run string) string {
	return filepath.Join(repository, "trellis-pins", Slug(run))
}

// Pin makes a branch's name mean a commit to a run.
func Pin(ctx context.Context, repository, run, branch, commit string) error {
	mark := pinMark(repository, run)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(mark), 0o777), os.WriteFile(mark, nil, 0o666)); err != nil {
		return err
	}
	_, err := RunBare(ctx, repository, "update-ref", "--", pinRef(run, branch), commit)
	return err
}

// Unpin deletes the pins of a run.
func Unpin(ctx context.Context, repository, run string) error {
	mark := pinMark(repository, run)
	if !Exists(mark) {
		return nil
	}
	unlock, err := LockBare(ctx, repository)
	if err != nil {
		return err
	}
	defer unlock()
	commands, err := RunBare(ctx, repository, "for-each-ref", "--format=delete %(refname)", pinRef(run, ""))
	if commands != "" && err == nil {
		_, err = Pipe(ctx, repository, commands+"\n", "--git-dir=.", "update-ref", "--stdin")
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(mark)
}

// Names returns those of the branches and of the pinned ones, in lower case, since a disk may ignore it.
func Names(ctx context.Context, repository string) (branches, pinned []string, _ error) {
	out, err := RunBare(ctx, repository, "for-each-ref", "--format=%(refname)", "refs/heads", pinRoot)
	for ref := range strings.FieldsSeq(strings.ToLower(out)) {
		if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
			branches = append(branches, name)
		} else if _, name, ok := strings.Cut(strings.TrimPrefix(ref, pinRoot), "/"); ok {
			pinned = append(pinned, name)
		}
	}
	return branches, pinned, err
}

// Meaning returns the ref that a name stands for to a task, or else the name. A fork's pin
// comes before the branch, which is its original's and may have moved on; the run's own comes after.
func Meaning(ctx context.Context, dir string, task wire.TaskRef, name string) string {
	has := func(ref string) bool {
		_, err := Run(ctx, dir, "show-ref", "--quiet", "--verify", ref)
		return err == nil
	}
	switch own := pinRef(task.Run, name); {
	case task.Fork != nil && has(pinRef(task.Fork.Run, name)):
		return pinRef(task.Fork.Run, name)
	case has(own) && !has("refs/heads/"+name):
		return own
	}
	return name
}

// Commit returns the commit that a branch, a tag or another revision names, or "". Unlike git, it prefers a branch to a tag.
func Commit(ctx context.Context, dir, name string) string {
	return cmp.Or(Resolve(ctx, dir, "refs/heads/"+name+"^{commit}"), Resolve(ctx, dir, name+"^{commit}"))
}
