# Join SQL files into one script, replacing each line "\ir FILE" with that file, as psql would.
#
#   awk -v version=VERSION -v embedded='FILE...' -f assemble.awk [replace=1] FILE...
#
# A line "\embed FORMAT" is printed once for each embedded file, with its name and its text in place of two %s.
# A line "\assign ROW except NAME..." copies each other argument of the function around it to the field of that name.
# A row ('NAME', ...) that ends in "-- @argument TYPE" adds an optional argument to each later @arguments@.
# Files that follow replace=1 get CREATE OR REPLACE, which is how an update replaces the code.
#
# @by_index@ in a function's header says that it reads only by index.  Our tables swing between empty and huge, and
# one tenant may own most rows, so statistics mislead; and a plan is kept for the session.  A sequential scan that
# was chosen for an empty queue would then read all of a full one.  JIT goes too, since a scan that cannot be avoided
# is now priced high enough to set it off.

function embed(format,    part, files, count, i, name, line)
{
	split(format, part, "%s")
	count = split(embedded, files, " ")
	for (i = 1; i <= count; i++) {
		name = files[i]
		sub(/.*\//, "", name)
		printf "%s%s%s", part[1], name, part[2]
		while ((getline line < files[i]) > 0)
			print line
		close(files[i])
		print part[3]
	}
}

function assign(line,    word, arguments, count, i, name)
{
	split(line, word, " ")
	match(header, /\([^)]*/)
	count = split(substr(header, RSTART + 1, RLENGTH - 1), arguments, ",")
	for (i = 1; i <= count; i++) {
		split(arguments[i], name, " ")
		if (index(line " ", " " name[1] " ") == 0)
			print "    " word[2] "." name[1] " := " name[1] ";"
	}
}

function emit(line, file,    directory, included, status, quoted)
{
	if (line ~ /^\\embed /) {
		embed(substr(line, 8))
		return
	}
	if (line ~ /^\\assign /) {
		assign(line)
		return
	}
	if (line ~ /^ *\('.*-- @argument /) {
		split(line, quoted, "'")
		later_arguments = later_arguments ", " quoted[2] " " substr(line, index(line, "@argument") + 10) " DEFAULT NULL"
	}
	sub(/, @arguments@/, later_arguments, line)
	if (line ~ /^CREATE FUNCTION /)
		header = line
	else if (header !~ /\)/)
		header = header line
	if (line !~ /^\\ir /) {
		gsub(/@version@/, version, line)
		gsub(/@by_index@/, "SET enable_seqscan = off SET jit = off", line)
		if (replace && line ~ /^CREATE (FUNCTION|PROCEDURE|AGGREGATE|VIEW|TRIGGER) /)
			sub(/CREATE/, "CREATE OR REPLACE", line)
		print line
		return
	}

	directory = file
	sub(/[^\/]*$/, "", directory)
	included = directory substr(line, 5)
	while ((status = (getline line < included)) > 0)
		emit(line, included)
	if (status < 0) {
		print file ": cannot read " included > "/dev/stderr"
		exit 1
	}
	close(included)
	print ""
}

{ emit($0, FILENAME) }
