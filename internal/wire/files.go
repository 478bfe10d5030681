package wire

import (
	"path/filepath"
	"time"
)

// Checkpoint is the files of a checkout at one moment.
type Checkpoint struct {
	// Tree names them in the repository's store of checkpoints.
	Tree string `json:"tree"`
	// Head is the commit that was checked out; empty on an unborn branch.
	Head string    `json:"head,omitempty"`
	At   time.Time `json:"at"`
}

// Change is a checkout before and after some work.
type Change struct {
	// Repository is the git directory that the checkout shares with the repository's others, and Top is the checkout.
	Repository string `json:"repository"`
	Top        string `json:"top"`
	// Workspace says that the checkout holds the run's workspace, at Prefix.
	Workspace bool   `json:"workspace,omitempty"`
	Prefix    string `json:"prefix,omitempty"`
	// Aside says that the work was done elsewhere, and that there will be no After.
	Aside  bool       `json:"aside,omitempty"`
	Before Checkpoint `json:"before"`
	// After is zero until the work has stopped for the first time.
	After Checkpoint `json:"after,omitzero"`
}

// Changed reports whether the files are known to differ.
func (c Change) Changed() bool { return c.After.Tree != "" && c.After.Tree != c.Before.Tree }

// Last returns the newer of the checkpoints.
func (c Change) Last() Checkpoint {
	if c.After.Tree == "" {
		return c.Before
	}
	return c.After
}

// Span returns the change from the first checkpoint of two changes to their last.
func (c Change) Span(other Change) Change {
	if other.Before.At.Before(c.Before.At) {
		c.Before = other.Before
	}
	if other.After.At.After(c.After.At) {
		c.After = other.After
	}
	c.Aside = c.Aside && other.Aside
	return c
}

// Closing asks for the last work on the files of a run that is about to complete: a commit of its worktree, and a checkpoint.
type Closing struct {
	// TaskRef names no task.
	TaskRef
	Title string `json:"title,omitempty"`
	// Commit says that the Worktree is the run's own.
	Commit bool `json:"commit,omitempty"`
	// Checkpoint says that the workspace has had one.
	Checkpoint bool `json:"checkpoint,omitempty"`
}

// Closed is the end of a Closing.
type Closed struct {
	Change *Change `json:"change,omitempty"`
	// Error says why not all of the work is on the run's branch.
	Error string `json:"error,omitempty"`
}

// Fork is what a forked run, and every run that it calls, needs in order to leave the original alone.
type Fork struct {
	// Run and Workspace are the fork's.
	Run       string `json:"run"`
	Workspace string `json:"workspace"`
	// Origins holds the workspaces of the run that it was forked from, and of that one's originals.
	Origins []string `json:"origins"`
}

// InPlace reports whether there is a fork, and it works in its original's workspace.
func (f *Fork) InPlace() bool { return f != nil && f.Workspace == f.Origins[0] }

// Path returns the absolute path that dir means to a task. A relative one starts at the workspace.
// In a fork, one under the workspace of an original means the same place in the fork's.
func (r TaskRef) Path(dir string) string {
	if !filepath.IsAbs(dir) {
		return filepath.Join(r.Workspace, dir)
	}
	if r.Fork == nil {
		return dir
	}
	// A run's worktree lies inside the workspace that it was made from, so the innermost counts.
	path, nearest := dir, ""
	for _, origin := range append([]string{r.Fork.Workspace}, r.Fork.Origins...) {
		if rel, err := filepath.Rel(origin, dir); err == nil && filepath.IsLocal(rel) && len(origin) > len(nearest) {
			path, nearest = filepath.Join(r.Fork.Workspace, rel), origin
		}
	}
	return path
}

// PlacesStream holds a Place for each session of a run that has ended. A fork's also has those that it inherited, and its descendants'.
const PlacesStream = "sessions"

// Place is where a call has left an agent's session.
type Place struct {
	Run  string `json:"run"`
	Task string `json:"task"`
	// Key is the call's.
	Key       string `json:"key"`
	SessionID string `json:"session_id"`
	MessageID string `json:"message_id,omitempty"`
	// Replaces is the inherited session that the call was to resume.
	Replaces string `json:"replaces,omitempty"`
	Dir      string `json:"dir"`

	// These are set if it worked in a worktree of its own, which was made from the directory Home.
	Worktree   string `json:"worktree,omitempty"`
	Home       string `json:"home,omitempty"`
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch,omitempty"`
	Commit     string `json:"commit,omitempty"`
	// Files is what other sessions had made of that worktree by the time of a fork.
	Files Checkpoint `json:"files,omitzero"`
	// Copy is set if it worked in a fork's copy of the worktree whose branch is CopyOf. Commit is then the copy's.
	Copy   string `json:"copy,omitempty"`
	CopyOf string `json:"copy_of,omitempty"`

	// Inherited says that the call is an original's, from before the fork. Continued says that the original went on with the session.
	Inherited bool `json:"inherited,omitempty"`
	Continued bool `json:"continued,omitempty"`
}
