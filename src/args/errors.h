/*
 * errors.h
 *		Errors about an argument.
 */
#ifndef VECTOR_ERRORS_H
#define VECTOR_ERRORS_H

/* For ereport: names the argument at fault, as refuse() does in SQL. */
#define errargument(name) err_generic_string(PG_DIAG_COLUMN_NAME, name)

#endif
