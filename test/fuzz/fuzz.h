/*
 * fuzz.h
 *		What every fuzz target shares.  A target defines fuzz(), and states with REQUIRE what must hold.
 */
#ifndef VECTOR_FUZZ_H
#define VECTOR_FUZZ_H

#include "c.h"

#include "base/text.h"

#define REQUIRE(condition) ((condition) ? (void) 0 : (fprintf(stderr, "does not hold: %s\n", #condition), abort()))

/* bytes has no terminator, so that reading past it is caught.  string is the same up to the first NUL. */
static void fuzz(Span bytes, const char *string);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *string = strndup((const char *) data, size);

	fuzz((Span){(const char *) data, size}, string);
	free(string);
	return 0;
}

#endif
