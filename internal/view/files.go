package view

import (
	"encoding/json"
	"fmt"
	"time"
)

// Changes names a diff of a request's run.
type Changes struct {
	// TaskID is empty for that of the whole run.
	TaskID string `json:"task_id,omitempty"`
}

// DiffQuery selects a diff.
type DiffQuery struct {
	Page
	// Task is empty for the whole run.
	Task string
	// Dir chooses among Diff.Dirs.
	Dir string
	// Path selects the one file that has it as its Path.
	Path string
	// Stat leaves the patches out.
	Stat bool
}

// Diff is a page of the files that a task or a run has changed in one checkout, by path.
type Diff struct {
	Files []FileDiff `json:"files"`
	// Total covers all pages.
	Total DiffStat `json:"total"`
	// Dir is the top of the checkout. It is empty if there is no checkpoint, and Note then says why. Otherwise Note says what the diff lacks.
	Dir  string `json:"dir,omitempty"`
	Note string `json:"note,omitempty"`
	// Dirs holds up to 100 checkouts that were changed, if there is any besides Dir.
	Dirs []string `json:"dirs,omitempty"`
	// Live says that the work is under way, and that these are the files as they are now.
	Live bool `json:"live,omitempty"`
	// SharedWith names up to 100 other tasks that worked in the checkout at the same time, whose changes are among these.
	SharedWith    []string `json:"shared_with,omitempty"`
	NextPageToken string   `json:"next_page_token"`
}

// DiffStat counts the files and the lines that differ.
type DiffStat struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// String returns, say, "3 files, +10 -2".
func (s DiffStat) String() string {
	switch s.Files {
	case 0:
		return "no files"
	case 1:
		return fmt.Sprintf("1 file, +%d -%d", s.Added, s.Removed)
	}
	return fmt.Sprintf("%d files, +%d -%d", s.Files, s.Added, s.Removed)
}

// FileStatus says what became of a file.
type FileStatus string

// What can become of a file.
const (
	FileAdded    FileStatus = "added"
	FileModified FileStatus = "modified"
	FileDeleted  FileStatus = "deleted"
	FileRenamed  FileStatus = "renamed"
)

// MaskedNote is in the Note of a page of a diff that has a Masked file.
const MaskedNote = "a secret is masked in this diff, so applying it would not give the same files; they hold the secret itself"

// FileDiff is the change to one file.
type FileDiff struct {
	// Path starts at the top of the checkout. OldPath is set for a rename.
	Path    string     `json:"path"`
	OldPath string     `json:"old_path,omitempty"`
	Status  FileStatus `json:"status"`
	Added   int        `json:"added"`
	Removed int        `json:"removed"`
	Binary  bool       `json:"binary,omitempty"`
	// Patch is in git's format, with its header. One that is not UTF-8 is only for reading, and PatchBase64 then has its bytes.
	Patch       string `json:"patch,omitempty"`
	PatchBase64 string `json:"patch_base64,omitempty"`
	// Masked says that Patch has the name of a secret in place of its value.
	Masked bool `json:"masked,omitempty"`
	// Omitted says why there is no Patch, if one was asked for.
	Omitted string `json:"omitted,omitempty"`
}

// Fork asks for a new run that goes on from the beginning of a task.
type Fork struct {
	// ID makes the request safe to repeat. One is made up if it is empty.
	ID string `json:"id,omitempty"`
	// Payload replaces the task's. Say is added to its first prompt.
	Payload json.RawMessage `json:"payload,omitempty"`
	Say     string          `json:"say,omitempty"`
	// InPlace has the fork work in the original's workspace, on the files as they are.
	InPlace bool `json:"in_place,omitempty"`
}

// Worktree is a git worktree that Trellis has made for a run or for a session.
type Worktree struct {
	Path   string `json:"path"`
	Branch string `json:"branch"`
	RunID  string `json:"run_id"`
	// TaskID is empty for a run's own.
	TaskID string `json:"task_id,omitempty"`
	// Holds says what would be lost with it; it is empty if nothing would.
	Holds string `json:"holds,omitempty"`
	// InUse says why it cannot be removed, even by force; it is empty if it can.
	InUse string `json:"in_use,omitempty"`
	// RunDeleted says that it has outlived its run.
	RunDeleted bool      `json:"run_deleted,omitempty"`
	Created    time.Time `json:"created_at,omitzero"`
}

// WorktreeList holds worktrees, by path.
type WorktreeList struct {
	Worktrees []Worktree `json:"worktrees"`
}

// WorktreeRemoval says which worktrees to remove: those of a run, or one.
type WorktreeRemoval struct {
	Run  string `json:"run,omitempty"`
	Path string `json:"path,omitempty"`
	// Force removes them even if they hold work that is nowhere else.
	Force bool `json:"force,omitempty"`
}

// WorktreesRemoved is the outcome of a WorktreeRemoval.
type WorktreesRemoved struct {
	Removed []Worktree `json:"removed"`
	Kept    []Worktree `json:"kept"`
}
