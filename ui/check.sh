#!/bin/sh
# Lints, type-checks and tests the dashboard, and checks that the committed bundle is what its source builds.
set -eu
cd "$(dirname "$0")"
./install.sh
npx prettier --check --log-level warn .
npm run -s lint
npm run -s types
npm run -s test

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
NODE_ENV=production npm run -s build -- --outDir "$fresh" --emptyOutDir --logLevel warn
if ! diff -rq dist "$fresh"; then
	echo "ui/dist is not what its source builds. Run npm run build in ui, and commit the result." >&2
	exit 1
fi
