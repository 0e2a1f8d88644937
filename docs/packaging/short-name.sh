#!/bin/sh
# What the packages run after they are installed, and before they are removed.  pgvector's package owns
# vector.control, so ours cannot contain that file; it makes a copy while the name is free.
set -e

directory=${DPKG_ROOT:-}@SHAREDIR@/extension

if [ -e "$directory/vector.control" ] && ! grep -q '^module_pathname.*/vector_webhooks' "$directory/vector.control"; then
	[ "$1" != configure ] || echo 'The name "vector" belongs to pgvector here: use CREATE EXTENSION vector_webhooks.'
	exit 0
fi

case $1 in
configure | abort-remove) cp "$directory/vector_webhooks.control" "$directory/vector.control" ;;
remove) rm -f "$directory/vector.control" ;;
esac
