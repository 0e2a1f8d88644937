# shellcheck shell=bash
# The distribution's PostgreSQL for arm64, under qemu.  Its packages are unpacked into the cache, so the machine gains
# no second architecture.

unpack_arm64() {
	local root=$1 major=$2 package link
	local apt=(apt-get -qq -y --no-install-recommends -o APT::Architecture=arm64 -o APT::Architectures::=arm64
		-o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt")
	echo "Unpacking PostgreSQL $major for arm64" >&2
	rm -rf "$root"
	mkdir -p "$root"/apt/{lists,archives}/partial
	touch "$root/apt/status"
	"${apt[@]}" update
	"${apt[@]}" install --download-only "postgresql-$major" libc6-dev libpq-dev libcurl4-openssl-dev libkrb5-dev
	# Without what it depends on, which is a whole compiler.
	(cd "$root/apt/archives" && "${apt[@]}" download "postgresql-server-dev-$major")
	for package in "$root"/apt/archives/*.deb; do
		dpkg-deb --extract "$package" "$root"
	done
	rm -rf "$root/apt"
	find "$root" -type l -lname '/*' | while read -r link; do
		ln -sfn "$root$(readlink "$link")" "$link"
	done
}

# The programs start each other by name, so each becomes a script that runs it under qemu.
emulate_programs() {
	local bindir=$1 program
	mkdir "$bindir.arm64"
	for program in "$bindir"/* "$bindir/../lib/pgxs/src/test/regress/pg_regress"; do
		mv "$program" "$bindir.arm64"
		# shellcheck disable=SC2016
		printf '#!/bin/sh\nexec %s -0 "$0" %s "$@"\n' "$VECTOR_EMULATOR" "$bindir.arm64/${program##*/}" >"$program"
		chmod +x "$program"
	done
}

use_arm64() {
	local major root
	major=$(postgres_major)
	root=$VECTOR_CACHE/arm64-$major
	PG_CONFIG=$root/usr/lib/postgresql/$major/bin/pg_config
	export VECTOR_EMULATOR="qemu-aarch64 -L $root" VECTOR_MAKE_OVERRIDES=$root/overrides.mk
	if [ ! -e "$VECTOR_MAKE_OVERRIDES" ]; then
		unpack_arm64 "$root" "$major"
		emulate_programs "${PG_CONFIG%/*}"
		echo "override CC = aarch64-linux-gnu-gcc --sysroot=$root -B$root/usr/lib/aarch64-linux-gnu" >"$VECTOR_MAKE_OVERRIDES"
	fi
}
