#!/bin/sh
# Checks the files of this directory with no container engine and no cluster. Needs Go and systemd-analyze.
set -eu
cd "$(dirname "$0")/check"
exec go test -count=1 "$@"
