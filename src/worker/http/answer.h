/*
 * answer.h
 *		Taking in an answer, within bounds.
 */
#ifndef VECTOR_ANSWER_H
#define VECTOR_ANSWER_H

#include "worker/http/handle.h"

extern void answer_configure(Transfer *transfer);

/* How many bytes of headers and decoded body are read before the answer is cut off. */
extern size_t answer_size_limit(const HttpRequest *request);

/* The receiver's final status, or NO_ANSWER. */
extern int answer_status(const Transfer *transfer);

/* Fill in the result of the transfer's exchange. */
extern void answer_read(const Transfer *transfer, CURLcode code);

#endif
