#!/bin/sh
# Drives the committed bundle in headless Chromium, against a real host with the scripted agent.
# Usage: [CHROMIUM=PATH] [E2E_SCALE=1] [E2E_SCREENSHOTS=DIR] ui/e2e.sh [PLAYWRIGHT'S ARGUMENTS]
set -eu
cd "$(dirname "$0")"
CHROMIUM=${CHROMIUM:-$(command -v chromium || command -v chromium-browser || command -v google-chrome)} || {
	echo "The suite needs Chromium: put it on PATH, or name it in CHROMIUM." >&2
	exit 1
}
TRELLIS_TEMPORAL_CLI=${TRELLIS_TEMPORAL_CLI:-$(command -v temporal)} || {
	echo "The suite needs the Temporal CLI: put it on PATH, or run make e2e." >&2
	exit 1
}
./install.sh

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
E2E_TRELLIS=$scratch/trellis
go build -o "$E2E_TRELLIS" ../cmd/trellis
E2E_PROVIDER=$scratch/provider
go build -tags e2e -o "$E2E_PROVIDER" ./e2e/provider
export CHROMIUM TRELLIS_TEMPORAL_CLI E2E_TRELLIS E2E_PROVIDER
npx playwright test "$@"
