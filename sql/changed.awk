# Print the statement that retires each function of a release that is gone, or cannot be replaced in place
# because its arguments or its result have changed.
#
#   awk -f changed.awk OLD-INSTALL-SCRIPT NEW-INSTALL-SCRIPT

FNR == 1 { script++ }

/^CREATE (FUNCTION|PROCEDURE) (vector_internal|@extschema@)\./ {
	name = substr($3, 1, index($3, "(") - 1)
	if (script == 1 && !((1, name) in signatures))
		names[++count] = name
	header = ""
}

name != "" {
	sub(/--.*/, "")
	header = header " " $0
	if (match(header, / (LANGUAGE|RETURN|BEGIN ATOMIC|AS) /)) {
		header = substr(header, 1, RSTART)
		# A default may change in place.
		gsub(/ DEFAULT ('[^']*'|\([^)]*\)|[^,()'])*/, "", header)
		gsub(/[ \t]/, "", header)
		signatures[script, name] = signatures[script, name] header
		name = ""
	}
}

END {
	printf "CALL vector_setup.retire(ARRAY["
	for (i = 1; i <= count; i++) {
		if (signatures[1, names[i]] != signatures[2, names[i]]) {
			sub(/.*\./, "", names[i])
			printf "%s\n    '%s'", (printed++ ? "," : ""), names[i]
		}
	}
	print "]::text[]);"
}
