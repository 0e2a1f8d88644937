/*
 * token_answer.h
 *		What an OAuth2 token server answered (RFC 6749, sections 5.1 and 5.2).
 */
#ifndef VECTOR_TOKEN_ANSWER_H
#define VECTOR_TOKEN_ANSWER_H

#include "base/text.h"

#define MAX_TOKEN_ANSWER_BYTES 32768
#define MAX_TOKEN_BYTES 8192

/* A text is empty if it is missing, too long, or not made of visible ASCII.  So each is safe in a header. */
typedef struct TokenAnswer
{
	char access_token[MAX_TOKEN_BYTES + 1];
	char error[64];
	int64 usable_us; /* until shortly before it expires */
} TokenAnswer;

extern void token_answer_parse(Span body, TokenAnswer *answer);

#endif
