#!/bin/sh
# Makes the archives of a release, and their checksums, in dist.
# Usage: [VERSION=v1.2.3] [PLATFORMS="linux/amd64 darwin/arm64"] deploy/dist.sh
set -eu
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
case $version in *[!A-Za-z0-9.+-]*)
	echo "The version \"$version\" goes into file names; give VERSION only letters, digits, '.', '+' and '-'." >&2
	exit 2
	;;
esac

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
if tar --version | grep -q GNU; then set -- --owner=0 --group=0; else set -- --uid 0 --gid 0 --no-xattrs; fi
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	name=trellis_${version}_${platform%/*}_${platform#*/}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath \
		-ldflags="-s -w -X github.com/trellis-flow/trellis.version=$version" -o "$stage/$name/trellis" ./cmd/trellis
	cp -R README.md docs "$stage/$name"
	rm "$stage/$name"/docs/*.go
	COPYFILE_DISABLE=1 tar "$@" --numeric-owner -czf "$stage/$name.tar.gz" -C "$stage" "$name"
	echo "dist/$name.tar.gz"
done
(cd "$stage" && if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi) >"$stage/SHA256SUMS"

mkdir -p dist
rm -f dist/trellis_*.tar.gz
mv "$stage"/*.tar.gz "$stage/SHA256SUMS" dist
