// Package prune tests pruning, retention, and runs that Temporal has dropped, on real hosts.
package prune
