#!/usr/bin/env bash
# Usage: within.sh 'GROUP...' COMMAND...
#
# Install the groups of dependencies that are missing, then run the command in
# test/ with the environment that the harness reads.  PG=N takes PostgreSQL N
# from conda-forge; otherwise PG_CONFIG names the server.
set -euo pipefail

tools=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=test/tools/packages.sh
. "$tools/packages.sh"
# shellcheck source=test/tools/conda.sh
. "$tools/conda.sh"
# shellcheck source=test/tools/arm64.sh
. "$tools/arm64.sh"

# Downloads are shared between checkouts.  Under root the server runs as another
# user, who cannot look into root's home.
if [ "$(id -u)" = 0 ]; then
	: "${VECTOR_CACHE:=/var/cache/vector-webhooks-dev}"
else
	: "${VECTOR_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/vector-webhooks-dev}"
fi
: "${PG_CONFIG:=pg_config}" "${PG:=}" "${DEV_PYTHON:=/usr/bin/python3}"
export VECTOR_CACHE PG_CONFIG

read -ra groups <<<"$1"
shift

mkdir -p "$VECTOR_CACHE"
{
	flock 9
	install_groups "${groups[@]}"
	if [ -n "$PG" ]; then
		use_conda_postgres "$PG"
	fi
	if [[ " ${groups[*]} " == *" test "* ]]; then
		use_pgvector
		[ -n "$PG" ] || use_oldest_outbox
	fi
	if [[ " ${groups[*]} " == *" libcurl "* ]]; then
		use_conda_libcurl
	fi
	if [[ " ${groups[*]} " == *" bench "* ]]; then
		use_conda_node
	fi
	if [[ " ${groups[*]} " == *" packages "* ]]; then
		conda_env "$VECTOR_CACHE/checkers" actionlint docker-compose
	fi
	if [[ " ${groups[*]} " == *" arm64 "* ]]; then
		use_arm64
	fi
} 9>"$VECTOR_CACHE/lock"

# The harness runs make itself, with variables of its own.
unset MAKEFLAGS MFLAGS MAKELEVEL
if [[ $PG_CONFIG == */* ]]; then
	PG_CONFIG=$(realpath --no-symlinks "$PG_CONFIG")
fi
cd "$tools/.."
exec "$@"
