// Package compat proves that this version takes over from every earlier one. Each directory of
// testdata was recorded by a release, and is never changed afterwards:
//
//   - histories.zip holds Temporal histories of runs and pools, with their blobs, which must replay.
//   - data.zip is a data directory with a finished, a failed and a waiting run, which must open and finish.
//
// For a new release, run test/compat/record.sh NAME. The workflows in flows_test.go go with the
// recordings, so add to them and leave what is there.
package compat
