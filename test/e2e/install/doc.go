// Package install tests Trellis as it reaches a new user: from an archive or from go install,
// with the checkout gone and an empty home directory. Its tests need the build tag e2e.
package install
