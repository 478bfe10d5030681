package view

import "time"

// Prune says what to delete.
type Prune struct {
	// OlderThan is an age, such as 30d.
	OlderThan string `json:"older_than"`
	// DryRun deletes nothing, and says what would go.
	DryRun bool `json:"dry_run,omitempty"`
	// Force gives up the work in worktrees that nobody has touched in that time.
	Force bool `json:"force,omitempty"`
}

// Pruned says what has been deleted, or in a dry run would be.
type Pruned struct {
	// Before is the time that OlderThan stood for.
	Before time.Time `json:"before"`
	// Runs are in the order of their ends.
	Runs []PrunedRun `json:"runs"`
	// Leftovers has the ids of runs that Temporal had dropped.
	Leftovers []string `json:"leftovers"`
	// Deliveries counts those whose requests were stored, and Files the session records and manifests in this host's data directory.
	Deliveries int              `json:"deliveries"`
	Files      int              `json:"files"`
	Worktrees  WorktreesRemoved `json:"worktrees"`
	// Problems says what could not be deleted. All the rest has been.
	Problems []string `json:"problems"`
}

// PrunedRun is a run that is deleted with its descendants.
type PrunedRun struct {
	ID          string    `json:"id"`
	Workflow    string    `json:"workflow"`
	Title       string    `json:"title,omitempty"`
	Ended       time.Time `json:"ended_at"`
	Descendants int       `json:"descendants,omitempty"`
}
