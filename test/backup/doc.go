// Package backup runs the commands that docs/deployment.md gives for backing up and restoring.
package backup
