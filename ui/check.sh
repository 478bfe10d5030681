#!/bin/sh
# Lints, type-checks and tests the dashboard, and checks that the committed API types and bundle are up to date.
set -eu
cd "$(dirname "$0")"
./install.sh
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

node api-types.js "$fresh/types.ts"
if ! diff src/api/types.ts "$fresh/types.ts"; then
	echo "ui/src/api/types.ts does not match the OpenAPI document. Run npm run api-types in ui, and commit the result." >&2
	exit 1
fi
npx prettier --check --log-level warn .
npm run -s lint
npm run -s types
npm run -s test

NODE_ENV=production npm run -s build -- --outDir "$fresh" --emptyOutDir --logLevel warn
if ! diff -rq dist "$fresh"; then
	echo "ui/dist is not what its source builds. Run npm run build in ui, and commit the result." >&2
	exit 1
fi
