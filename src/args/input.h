/*
 * input.h
 *		Checks on users' input.  Each raises an error that names the fix, or returns the clean form.
 */
#ifndef VECTOR_INPUT_H
#define VECTOR_INPUT_H

#include "datatype/timestamp.h"

#include "args/errors.h"
#include "base/text.h"

/* Together they must fit in an index entry. */
#define MAX_TENANT_BYTES 256
#define MAX_KEY_BYTES 512

extern void input_require(const char *argument, bool is_null);
extern Span input_trim(Span value);

/* The part of a value that an error message quotes. */
extern char *input_excerpt(Span value);

/* Text as it goes on the wire. */
extern Span input_utf8(Span value);

extern void input_check_tenant(Datum tenant);
extern void input_check_key(const char *argument, Datum key);
extern int64 input_delay(const Interval *delay);
extern Datum input_event_type(Span event_type, bool allow_wildcard);
extern Datum input_payload(Datum payload, Oid type);

#endif
