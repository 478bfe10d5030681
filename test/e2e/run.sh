#!/bin/sh
# Runs real agents against a stand-in for their models' APIs. No model is called.
# Usage: [AGENTS="claude opencode gemini codex"] test/e2e/run.sh [-test.run PATTERN ...]
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
agents=${AGENTS:-claude opencode}
temporal=${TRELLIS_TEMPORAL_CLI:-$(command -v temporal)} || {
	echo "The suite needs the Temporal CLI: put it on PATH, or run make e2e." >&2
	exit 1
}
# shellcheck disable=SC2086 # a list of words
"$root/test/e2e/install.sh" $agents

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$root/test/e2e"
go test -c -tags e2e -o "$scratch/e2e.test" .
go build -o "$scratch/trellis" ../../cmd/trellis

# Nothing of the user's gets in, and where the system allows it, nothing gets out.
set -- env -i PATH="$root/.tools/node/bin:$PATH" HOME="$scratch" E2E_AGENTS="$agents" E2E_TOOLS="$root/.tools/agents" \
	E2E_TRELLIS="$scratch/trellis" TRELLIS_TEMPORAL_CLI="$temporal" "$scratch/e2e.test" -test.v -test.timeout 30m "$@"
if unshare --net --map-root-user ip link set lo up 2>/dev/null; then
	unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh "$@"
else
	echo "This system gives no network namespace, so the agents are kept offline only by a proxy that refuses everything." >&2
	"$@"
fi
