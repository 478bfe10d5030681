// Package compat proves that this version takes over from every earlier one. Each directory of
// testdata with a release's name was recorded by that release, and is never changed afterwards:
//
//   - histories.zip holds Temporal histories of every type of workflow, with their blobs, which must replay.
//   - data.zip is a data directory with a finished, a failed and a waiting run, which must open and finish.
//     Since v0.2.0 it also has an open child, unread signals, schedules, a named token and a cost record.
//   - outside.zip has what goes with that directory: the token's secret, and a repository with checkpoints.
//   - killed.zip is a project whose host got SIGKILL with runs in mid-flight, which must finish.
//     That of v0.1.0 is in a directory of its own, since it was recorded later, with that release's command.
//
// For a new release, run test/compat/record.sh NAME. The workflows in flows_test.go and errands_test.go
// go with the recordings, so add to them and leave what is there.
//
// testdata/exports lists the Go names that each release has added, which must all still be there and be all that there is.
package compat
