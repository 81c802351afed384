#!/bin/sh
# Builds release archives, and their checksums, in dist/.
#
#   infra/release.sh [OS/ARCH ...]
#
# VERSION is stamped into the binary and the names; by default it comes from git.
set -eu

fail() {
	echo "release.sh: $1" >&2
	exit 1
}

cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
case $version in *[!A-Za-z0-9.+_-]*) fail "the version $version must be letters, digits and . + _ -" ;; esac

[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
for target; do
	go tool dist list | grep -Fqx -- "$target" || fail "Go has no target $target; try linux/amd64"
	case $target in windows/*) command -v zip >/dev/null || fail "zip is needed for $target" ;; esac
done

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
dist=$PWD/dist
mkdir -p "$dist"

for target; do
	os=${target%/*}
	name=shinedm-$version-$os-${target#*/}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=${target#*/} \
		go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/" ./cmd/shinedm
	cp -R README.md CHANGELOG.md docs "$stage/$name/"
	if [ "$os" = linux ]; then
		mkdir "$stage/$name/infra"
		cp infra/shinedm.service "$stage/$name/infra/"
	fi
	if [ "$os" = windows ]; then
		rm -f "$dist/$name.zip" # zip would add to it
		(cd "$stage" && zip -qr "$dist/$name.zip" "$name")
	else
		tar -C "$stage" -czf "$dist/$name.tar.gz" "$name"
	fi
done

cd "$dist"
set -- "shinedm-$version-"*
if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi >SHA256SUMS
cat SHA256SUMS
