#!/bin/sh
# Runs the test that needs a real Jaeger, which is first installed from
# conda-forge into .tools. That takes micromamba.
set -eu
cd "$(dirname "$0")/../.."

tools="$PWD/.tools/jaeger-1.31.0"
if [ ! -x "$tools/bin/jaeger-all-in-one" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "Install micromamba, so that this script can fetch Jaeger." >&2
		exit 1
	fi
	micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge jaeger-all-in-one=1.31.0
fi
PATH="$tools/bin:$PATH" exec go test -count=1 -timeout 10m -tags e2e -run Jaeger "$@" ./test/traces
