package workspace

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// Git does not translate the messages of a reflog.
var (
	reflogLine   = regexp.MustCompile(`(?m)^(\w+) \S*@\{(\d+)\} (.*)$`)
	madeCommit   = regexp.MustCompile(`^(commit|cherry-pick|revert|am|rebase)\b|: Merge made by`)
	leftCheckout = regexp.MustCompile(`^checkout: moving from (\S+) to `)
	stashedOn    = regexp.MustCompile(`^(?:WIP on|On) ([^:]+):`)
)

type reflogEntry struct {
	commit, message string
	time            int64
}

// reflog returns the newest entry first, and none for a ref that has no log.
func reflog(ctx context.Context, gitDir, ref string) (entries []reflogEntry, err error) {
	out, err := git.RunBare(ctx, gitDir, "log", "--walk-reflogs", "--ignore-missing", "--date=unix", "--format=%H %gd %gs", ref, "--")
	for _, m := range reflogLine.FindAllStringSubmatch(out, -1) {
		at, _ := strconv.ParseInt(m[2], 10, 64) // it is digits
		entries = append(entries, reflogEntry{m[1], m[3], at})
	}
	return entries, err
}

// headLog is what has been done in one checkout.
type headLog struct {
	// made has the commits that were made in it.
	made map[string]bool
	// left has the branches that were checked out and then left, and likewise the commits of a detached HEAD.
	left  []string
	began int64
}

func readHeadLog(ctx context.Context, gitDir string) (headLog, error) {
	entries, err := reflog(ctx, gitDir, "HEAD")
	log := headLog{made: map[string]bool{}}
	for _, e := range entries {
		log.began = e.time
		if m := leftCheckout.FindStringSubmatch(e.message); m != nil && !slices.Contains(log.left, m[1]) {
			log.left = append(log.left, m[1])
		} else if madeCommit.MatchString(e.message) && !strings.Contains(e.message, "(start)") && !strings.Contains(e.message, "(abort)") {
			log.made[e.commit] = true
		}
	}
	return log, err
}

// detached returns the commits that were made on no branch, and then left.
func (l headLog) detached() []string {
	return slices.DeleteFunc(slices.Clone(l.left), func(name string) bool { return !l.made[name] })
}

func madeHere(ctx context.Context, dir, commit string) bool {
	gitDir, _ := git.Run(ctx, dir, "rev-parse", "--absolute-git-dir")
	log, _ := readHeadLog(ctx, gitDir)
	return log.made[commit]
}

// checkNothingLeft refuses if work that was done in the checkout dir is in a stash, on another branch or on none,
// and not in HEAD. What was reset or amended away, or deleted with its branch, was given up on purpose.
// A worktree shares its stash, so branch says which entries are its own; with "", all are.
func checkNothingLeft(ctx context.Context, dir, branch string) error {
	gitDir, err := git.Run(ctx, dir, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	log, err := readHeadLog(ctx, gitDir)
	if err != nil {
		return err
	}
	for _, name := range log.left {
		tip, where := name, "no branch"
		if !log.made[name] {
			tip, where = git.Resolve(ctx, dir, "refs/heads/"+name), "the branch "+name
		}
		if !log.made[tip] || git.Resolve(ctx, dir, tip+"^{tree}") == git.Resolve(ctx, dir, "HEAD^{tree}") {
			continue
		}
		missing, err := git.Run(ctx, dir, "rev-list", "--max-count=1", "--cherry-pick", "--right-only", "--no-merges", "HEAD..."+tip, "--")
		if err != nil {
			return err
		}
		if missing != "" {
			return fmt.Errorf("the agent left the commit %s on %s; merge it in %s", tip, where, dir)
		}
	}
	stashes, err := reflog(ctx, gitDir, "refs/stash")
	for i, e := range stashes {
		own := branch == ""
		if m := stashedOn.FindStringSubmatch(e.message); m != nil && e.time >= log.began {
			own = own || m[1] == branch || slices.Contains(log.left, m[1]) || m[1] == "(no branch)" && log.made[git.Resolve(ctx, dir, e.commit+"^")]
		}
		if own {
			return fmt.Errorf("the agent left changes in stash@{%d}; pop or drop it in %s", i, dir)
		}
	}
	return err
}
