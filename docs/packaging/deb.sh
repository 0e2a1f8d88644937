#!/usr/bin/env bash
# Usage: deb.sh DIRECTORY [MAJOR...]
#
# Make the Debian source package of this source tree, and build it for those major versions of PostgreSQL, or for that
# of PG_CONFIG.  DEBFULLNAME and DEBEMAIL name another maintainer, and DEB_BUILD_OPTIONS=nocheck skips the SQL tests.
set -euo pipefail

top=$(cd "$(dirname "$0")/../.." && pwd)
output=$(realpath -m "$1")
shift
[ $# -gt 0 ] || set -- "$("${PG_CONFIG:-pg_config}" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')"
for major; do
	if ! grep -qx -- "$major" "$top/docs/packaging/debian/pgversions"; then
		echo "There is no package for PostgreSQL $major, only for $(xargs <"$top/docs/packaging/debian/pgversions")." >&2
		exit 1
	elif [ ! -d "/usr/include/postgresql/$major/server" ]; then
		echo "Install postgresql-$major and postgresql-server-dev-$major, from apt.postgresql.org if need be." >&2
		exit 1
	fi
done
PG_SUPPORTED_VERSIONS=$(printf '%s\n' "$@")
export PG_SUPPORTED_VERSIONS

version=$(sed -n "s/^default_version = '\(.*\)'/\1/p" "$top/vector.control")
maintainer=$(sed -n 's/^ *"maintainer": "\(.*\)",$/\1/p' "$top/META.json")
if [ -n "${DEBFULLNAME:-}" ] && [ -n "${DEBEMAIL:-}" ]; then
	maintainer="$DEBFULLNAME <$DEBEMAIL>"
fi

# The tests' server may run as another user, who must be able to read the build.
umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"

tar --create --gzip --file="vector-webhooks_$version.orig.tar.gz" --directory="$top" \
	--transform="s|^|vector-webhooks-$version/|S" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
	--exclude='*.[od]' --exclude=__pycache__ --exclude=node_modules \
	LICENSE META.json Makefile README.md vector.control docs expected sql src test
tar -xf ./*.orig.tar.gz
cd "vector-webhooks-$version"
cp -r docs/packaging/debian .
MAINTAINER=$maintainer perl -pi -e 's/\@MAINTAINER\@/$ENV{MAINTAINER}/' debian/control.in
pg_buildext updatecontrol
sed -e 's/^$/./' -e 's/^/ /' -e '1,/^ Copyright/d' LICENSE | tail -n +2 >>debian/copyright
cat >debian/changelog <<END
vector-webhooks ($version-1) $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release); urgency=medium

  * Version $version.  changelog.gz says what it changes, and how to update.

 -- $maintainer  $(date -R -r vector.control)
END

# Build-Depends asks for the servers of all major versions, and only the chosen ones are needed.
dpkg-buildpackage --no-sign --no-check-builddeps --build=full

mkdir -p "$output"
find "$scratch" -maxdepth 1 -type f -exec cp -t "$output" {} +
