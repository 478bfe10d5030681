// Package worktrees tests the worktrees of runs and sessions on a real host.
package worktrees
