package gitcopy

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Names under Options.Refs, beside those of branches and tags: the entries of the stash, commits that were
// made on no branch, and a symbolic ref to the branch that is the program's own while it has another checked out.
const (
	stashFolder    = "stash/"
	detachedFolder = "detached/"
	ownRef         = "own"
)

// maxRefs is how many of a program's other refs are kept, of each kind.
const maxRefs = 100

var leftDetached = regexp.MustCompile(`(?m)^checkout: moving from ([0-9a-f]{40,}) to `)

// others returns the refs that the program has made or moved in work, but for its own, by their names under Options.Refs.
func (r record) others(ctx context.Context, work string, start, end state) (map[string]string, error) {
	found := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(end.refs)) {
		rest := strings.TrimPrefix(name, "refs/")
		if folder, _, _ := strings.Cut(rest, "/"); slices.Contains([]string{"heads", "tags", "notes"}, folder) && name != r.Branch && end.refs[name] != start.refs[name] && len(found) < maxRefs {
			found[rest] = end.refs[name]
		}
	}
	list, err := git.Run(ctx, work, "rev-list", "--walk-reflogs", "--ignore-missing", stashRef, "--")
	if err != nil {
		return nil, err
	}
	stash := strings.Fields(list)
	stash = stash[:min(len(stash), maxRefs)]
	for i, commit := range stash {
		found[fmt.Sprintf("%s%02d", stashFolder, len(stash)-1-i)] = commit
	}
	log, _ := git.Run(ctx, work, "log", "--walk-reflogs", "--format=%gs", "HEAD", "--") // a branch with no commit has none
	detached := slices.Collect(maps.Values(end.take("refs/" + detachedFolder)))
	for _, match := range leftDetached.FindAllStringSubmatch(log, maxRefs) {
		detached = append(detached, match[1])
	}
	for _, commit := range detached {
		if own, _ := git.Run(ctx, work, "rev-list", "--max-count=1", "--ignore-missing", commit, "--not", "HEAD", "--branches", "--tags", "--remotes", "--"); own != "" {
			found[fmt.Sprintf("%s%.12s", detachedFolder, commit)] = commit
		}
	}
	return found, nil
}

// keep changes the refs under Options.Refs from had to wanted.
func (r record) keep(ctx context.Context, had, wanted map[string]string) (note string, _ error) {
	var gone, made, names []string
	for name := range had {
		if wanted[name] == "" && name != ownRef {
			gone = append(gone, "delete "+r.Refs+name+"\n")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if had[name] != wanted[name] {
			made, names = append(made, "update "+r.Refs+name+" "+wanted[name]+"\n"), append(names, name)
		}
	}
	// One may be the folder of another.
	for _, commands := range [][]string{gone, made} {
		if len(commands) > 0 {
			if _, err := git.Pipe(ctx, r.Top, strings.Join(commands, ""), "update-ref", "--no-deref", "--stdin"); err != nil {
				return "", err
			}
		}
	}
	if len(names) == 0 {
		return "", nil
	}
	return fmt.Sprintf("a sandboxed agent moves only its own branch, so in %s these are kept under %s instead: %s", r.Top, r.Refs, clip.Head(strings.Join(names, ", "), 1000)), nil
}

// CheckNothingLeft refuses if a stash, or a commit that the program has made and HEAD lacks, is kept in the folder refs.
func CheckNothingLeft(ctx context.Context, top, refs string) error {
	list, err := git.Run(ctx, top, "for-each-ref", "--format=%(refname)", refs+stashFolder, refs+detachedFolder, refs+"heads/")
	for name := range strings.FieldsSeq(list) {
		if strings.HasPrefix(name, refs+stashFolder) {
			return fmt.Errorf("the agent left changes in a stash; run git stash apply on %s in %s, or delete that ref", name, top)
		}
		if git.Resolve(ctx, top, name+"^{tree}") == git.Resolve(ctx, top, "HEAD^{tree}") {
			continue
		}
		missing, err := git.Run(ctx, top, "rev-list", "--max-count=1", "--cherry-pick", "--right-only", "--no-merges", "HEAD..."+name, "--not", "--branches", "--remotes", "--tags", "--")
		if err != nil {
			return err
		} else if missing != "" {
			return fmt.Errorf("the agent left the commit %s on %s; merge it in %s, or delete that ref", missing, name, top)
		}
	}
	return err
}
