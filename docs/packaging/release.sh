#!/usr/bin/env bash
# Usage: release.sh ARCHIVE [MAJOR...]
#
# Build the packages from what `make dist` wrote, so that all hold the same commit.  They go beside the archive, with
# SHA256SUMS, which lists only the files of this run.
set -euo pipefail

archive=$(realpath "$1")
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

unzip -q "$archive" -d "$scratch"
"$scratch/$(basename "$archive" .zip)"/docs/packaging/deb.sh "$scratch/files" "$@"
cd "$scratch/files"
cp "$archive" .
sha256sum -- * >../SHA256SUMS
cp -- * ../SHA256SUMS "${archive%/*}"
cat ../SHA256SUMS
