#!/bin/sh
# Runs a command whose tests then use temporal-server on PostgreSQL, at the versions
# that deploy/compose.yaml names. The server is first built into .tools, which takes about
# ten minutes. PostgreSQL comes from conda-forge if there is micromamba, and else from Debian's
# package, unless TRELLIS_TEST_POSTGRES names the directory of its programs.
set -eu
cd "$(dirname "$0")/../.."

fail() { echo "$1" >&2; exit 1; }
tag() { sed -n "s|^ *image: $1:||p" deploy/compose.yaml | sort -u; }

version=$(tag temporalio/server)
[ "$(tag temporalio/admin-tools)" = "$version" ] || fail "deploy/compose.yaml must name one version for Temporal's server and its admin-tools."

server="$PWD/.tools/temporal-server-$version"
if [ ! -d "$server/schema" ]; then
	echo "Building Temporal $version, which takes about ten minutes, once." >&2
	# With a version, go install leaves this module's go.mod out of it. The tag is that of Temporal's own build.
	module=go.temporal.io/server
	CGO_ENABLED=0 GOBIN="$server" go install -ldflags='-s -w' -tags disable_grpc_modules \
		"$module/cmd/server@v$version" "$module/cmd/tools/sql@v$version"
	mv "$server/server" "$server/temporal-server"
	mv "$server/sql" "$server/temporal-sql-tool"
	rm -rf "$server/partial"
	cp -R "$(go env GOMODCACHE)/$module@v$version/schema" "$server/partial"
	chmod -R u+w "$server/partial"
	mv "$server/partial" "$server/schema"
fi

if [ -z "${TRELLIS_TEST_POSTGRES:-}" ]; then
	major=$(tag postgres)
	prefix="$PWD/.tools/postgresql-$major"
	# Under root, PostgreSQL runs as nobody, who may not be let into the checkout.
	if [ "$(id -u)" = 0 ] && ! runuser -u nobody -- test -x "$PWD"; then
		outside=$(mktemp -d)
		trap 'rm -rf "$outside"' EXIT
		trap 'exit 1' HUP INT TERM
		chmod 755 "$outside"
		prefix="$outside/postgresql"
	fi
	if [ ! -x "$prefix/bin/postgres" ] && command -v micromamba >/dev/null; then
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "postgresql=$major"
	fi
	for bin in /usr/lib/postgresql/*/bin "/usr/lib/postgresql/$major/bin" "$prefix/bin"; do
		[ ! -x "$bin/postgres" ] || TRELLIS_TEST_POSTGRES=$bin
	done
	[ -n "${TRELLIS_TEST_POSTGRES:-}" ] || fail "Install Debian's postgresql, or micromamba so that this script can fetch it."
fi

echo "Temporal $version on $("$TRELLIS_TEST_POSTGRES/postgres" --version)" >&2
export TRELLIS_TEST_POSTGRES TRELLIS_TEST_TEMPORAL_SERVER="$server"
"$@"
