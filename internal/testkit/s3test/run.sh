#!/bin/sh
# Runs the tests that need a real S3 server. Unless SeaweedFS's weed is on PATH,
# it is first installed from conda-forge into .tools, which takes micromamba.
set -eu
cd "$(dirname "$0")/../../.."

tools="$PWD/.tools/seaweedfs-4.18"
PATH="$PATH:$tools/bin"
if ! command -v weed >/dev/null; then
	if ! command -v micromamba >/dev/null; then
		echo "Put SeaweedFS's weed on PATH, or install micromamba so that this script can fetch it." >&2
		exit 1
	fi
	micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge seaweedfs=4.18
fi
exec go test -count=1 -tags e2e -run S3 "$@" ./internal/blob ./internal/cluster ./internal/costs
