#!/bin/sh
# Records this checkout's histories and data directory into testdata/NAME, and checks them.
# Needs Linux and the Temporal CLI. Usage: test/compat/record.sh NAME
set -eu
name=${1:?usage: test/compat/record.sh NAME}
cd "$(dirname "$0")"
if [ -e "testdata/$name" ]; then
	echo "testdata/$name exists. A release's recordings never change; delete it only if it was not released." >&2
	exit 1
fi
# Temporal's SDK writes the host's name into every history, so the recorder gets a name of its own.
unshare --map-root-user --uts sh -c 'hostname recorder && exec "$@"' sh \
	go test -tags record -count=1 -run '^TestRecord(Data|Histories)$' . -into "testdata/$name" || {
	rm -rf "testdata/$name"
	exit 1
}
go test -count=1 .
