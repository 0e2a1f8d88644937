/*
 * callback.h
 *		Registering a user's function, to run later with that user's rights.
 */
#ifndef VECTOR_CALLBACK_H
#define VECTOR_CALLBACK_H

#include "utils/jsonb.h"

typedef struct Callback
{
	const char *role;
	const char *search_path;
	const char *function; /* NULL in the description of a caller */
	bool returns_jsonb;
} Callback;

/* The jsonb that vector_internal.make_callback() takes as its caller. */
extern Datum callback_describe_caller(Oid role, const char *search_path);

/* Reads what vector_internal.make_callback() returned. */
extern Callback callback_from_jsonb(Jsonb *stored);

/* Finds the callback's function as the current user, checks it, and returns its qualified name. */
extern char *callback_resolve(const Callback *callback, Oid argument_type);

#endif
