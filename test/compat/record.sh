#!/bin/sh
# Records this checkout into testdata/NAME, and checks the recordings. Needs Linux, bubblewrap and the Temporal CLI.
# Given the trellis command of an earlier release, it records only that one's killed.zip.
# Usage: test/compat/record.sh NAME [COMMAND]
set -eu
name=${1:?usage: test/compat/record.sh NAME [COMMAND]}
program=${2:+$(realpath "$2")}
cd "$(dirname "$0")"
if [ -e "testdata/$name" ]; then
	echo "testdata/$name exists. A release's recordings never change; delete it only if it was not released." >&2
	exit 1
fi
parts='Data|Histories|Killed'
[ -z "$program" ] || parts=Killed
trap 'rm -rf "testdata/$name"' EXIT
trap 'exit 1' INT TERM
# Temporal's SDK writes the host's name into every history, so the recorder gets a name of its own.
# It also gets its own /dev/shm, for the paths that a recording holds, and no settings of git's.
GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 bwrap --die-with-parent --dev-bind / / --tmpfs /dev/shm --unshare-uts --hostname recorder \
	go test -tags record -count=1 -timeout 20m -run "^TestRecord($parts)\$" . -into "testdata/$name" -program "$program"
trap - EXIT
go test -count=1 .
