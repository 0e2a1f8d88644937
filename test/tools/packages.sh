# shellcheck shell=bash
# What each group of goals needs from the system, and how to get it.

# One line for each need: the Debian package, then what shows that it is there
# (a command, or py:MODULE, h:HEADER, ext:EXTENSION).  A dash stands for the
# package itself, and means that other systems are not checked.
needs_of() {
	local major=$2
	case $1 in
	server)
		echo 'gcc gcc
			libcurl4-openssl-dev h:curl/curl.h
			libssl-dev h:openssl/evp.h
			libkrb5-dev -
			libpq-dev -
			python3-psycopg2 py:psycopg2
			python3-cryptography py:cryptography'
		[ -n "$PG" ] || echo "postgresql-$major ext:plpgsql
			postgresql-server-dev-$major h:postgres.h"
		;;
	test)
		echo 'python3-pytest py:pytest
			python3-pytest-timeout py:pytest_timeout
			python3-pytest-xdist py:xdist
			python3-aiosmtpd py:aiosmtpd
			python3-psycopg py:psycopg
			python3-django py:django
			python3-alembic py:alembic
			git git
			pgbouncer pgbouncer
			nginx nginx
			prometheus prometheus
			prometheus-sql-exporter prometheus-sql-exporter
			nodejs node
			npm npm'
		[ -n "$PG" ] || echo "postgresql-$major-cron ext:pg_cron
			postgresql-$major-plproxy ext:plproxy
			postgresql-$major-repack ext:pg_repack
			postgresql-$major-plpgsql-check ext:plpgsql_check"
		[ -n "$PG" ] || needs_of deb "$major"
		;;
	browser)
		echo 'chromium chromium
			fonts-liberation -'
		;;
	bench)
		echo 'nginx nginx
			valgrind valgrind
			nodejs node
			npm npm'
		;;
	lint)
		echo "clang-format clang-format
			clang-tidy clang-tidy
			shellcheck shellcheck
			python3-flake8 py:flake8
			python3-mypy py:mypy
			nodejs node
			npm npm
			postgresql-$major-cron ext:pg_cron
			postgresql-$major-plpgsql-check ext:plpgsql_check"
		;;
	format) echo 'clang-format clang-format' ;;
	fuzz)
		echo 'clang clang
			libclang-rt-dev -'
		;;
	deb)
		! is_debian || echo "debhelper dh
			$(pgxs_helpers) dh_pgxs_test
			unzip unzip"
		;;
	packages)
		echo 'lintian lintian
			rpm rpmbuild'
		;;
	arm64)
		echo 'gcc-aarch64-linux-gnu aarch64-linux-gnu-gcc
			qemu-user qemu-aarch64'
		;;
	valgrind) echo 'valgrind valgrind' ;;
	esac
}

is_debian() {
	command -v apt-get >/dev/null
}

# Where the repository has several major versions, postgresql-server-dev-all would bring the headers of each, and
# pg_config would then name the newest.  Such repositories have the helpers in a package of their own.
pgxs_helpers() {
	if ! command -v dh_pgxs_test >/dev/null && apt-cache show postgresql-common-dev >/dev/null 2>&1; then
		echo postgresql-common-dev
	else
		echo postgresql-server-dev-all
	fi
}

is_present() {
	local package=$1 sign=$2
	case $sign in
	-) ! is_debian || [ "$(dpkg-query -Wf '${db:Status-Status}' "$package")" = installed ] ;;
	py:*) "$DEV_PYTHON" -Sc "import site; site.main(); import importlib.util as u; assert u.find_spec('${sign#py:}')" ;;
	h:postgres.h) [ -e "$("$PG_CONFIG" --includedir-server)/postgres.h" ] ;;
	h:*) echo "#include <${sign#h:}>" | gcc -E - ;;
	ext:*) [ -e "$("$PG_CONFIG" --sharedir)/extension/${sign#ext:}.control" ] ;;
	*) PATH=$PATH:/usr/sbin command -v "$sign" ;;
	esac >/dev/null 2>&1
}

# The major version of the chosen server, or else of the distribution's own.
postgres_major() {
	local version
	if version=$("$PG_CONFIG" --version 2>/dev/null); then
		sed -E 's/^PostgreSQL ([0-9]+).*/\1/' <<<"$version"
	elif is_debian; then
		apt-cache depends postgresql 2>/dev/null | sed -nE 's/.*Depends: postgresql-([0-9]+)$/\1/p' || true
	fi
}

missing_packages() {
	local group package sign major
	major=$(postgres_major)
	for group; do
		needs_of "$group" "${major:-N}"
	done | while read -r package sign; do
		is_present "$package" "$sign" || echo "$package"
	done | sort -u
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
	as_root env DEBIAN_FRONTEND=noninteractive bash "$(dirname "${BASH_SOURCE[0]}")/quietly.sh" \
		apt-get install -qq -y --no-install-recommends "$@" </dev/null
}

install_groups() {
	local missing
	mapfile -t missing < <(missing_packages "$@")
	[ ${#missing[@]} -gt 0 ] || return 0

	if is_debian && { [ "$(id -u)" = 0 ] || command -v sudo >/dev/null; }; then
		as_root apt-get update -qq
		# Only now may apt know which PostgreSQL the distribution has.
		mapfile -t missing < <(missing_packages "$@")
		echo "Installing ${missing[*]}" >&2
		apt_install "${missing[@]}"
	else
		echo "Please install these (the names are Debian's), then try again: ${missing[*]}" >&2
		exit 1
	fi
}
