/*
 * draft.h
 *		A request that is being put together.
 */
#ifndef VECTOR_DRAFT_H
#define VECTOR_DRAFT_H

#include "utils/builtins.h"

#include "base/text.h"
#include "store/ids.h"

/*
 * One buffer holds the signed content, "<id>.<timestamp>.<body>", and then the
 * header lines, each ended by a NUL.  As libcurl wants it, an empty header is "Name;".
 */
typedef struct Draft
{
	StringInfoData text;
	char id[ID_TEXT_SIZE];
	char timestamp[MAXINT8LEN + 1];
	bool has_body;
	int body_start;
	int body_end;
	int header_count;
} Draft;

/* The steps, in their order.  A body is appended to the text between the first two. */
extern void draft_begin(Draft *draft, const pg_uuid_t *message_id, TimestampTz now);
extern void draft_end_body(Draft *draft);
extern void draft_add_header(Draft *draft, const char *name, Span value);

extern bool draft_has_header(const Draft *draft, const char *name);

/* Stored text as it goes on the wire. */
extern Span draft_utf8(Span text);

/* The same for a value that may be sealed.  If it cannot be opened, the error holds the delivery. */
extern Span draft_open(Span stored);

#endif
