/*
 * json_size.h
 *		Finding values that are small as they are stored, and huge as JSON.
 */
#ifndef VECTOR_JSON_SIZE_H
#define VECTOR_JSON_SIZE_H

#include "utils/jsonb.h"

/* False if its numbers alone would exceed vector.max_payload_size as text.  The type must be of variable length. */
extern bool json_numbers_fit(Datum value, Oid type);

/* Raises an error if they do not fit. */
extern void json_check_numbers(const char *what, Jsonb *value);

#endif
