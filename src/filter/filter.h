/*
 * filter.h
 *		Whether an endpoint wants a message.
 */
#ifndef VECTOR_FILTER_H
#define VECTOR_FILTER_H

#include "utils/jsonpath.h"

#include "filter/accounts.h"
#include "filter/document.h"

typedef struct Verdict
{
	bool wanted;
	const char *failure; /* if not NULL, why the filter gave no answer; valid until the next verdict */
} Verdict;

/* One message as filters see it, and what they may still spend on it.  Give the first four fields, and zero the rest.
 */
typedef struct Filtering
{
	Span event_type;
	Datum json;
	uint64 payer;		/* stands for the tenant */
	Accounts *accounts; /* NULL: the transaction's */

	/* From the first filter on. */
	MemoryContext context;
	MemoryContext run_context; /* emptied for each filter */
	const JsonItem *payload;
	int64 payload_bytes;
	int64 ordinary_steps;
	int64 costly_steps;
	const JsonPath *last_filter;
	Verdict last_verdict;
} Filtering;

/* Null event types stand for all, and a null filter passes everything.  No filter can make this raise an error. */
extern Verdict filter_judge(Filtering *filtering, NullableDatum event_types, NullableDatum filter);
extern void filter_finish(Filtering *filtering);

#endif
