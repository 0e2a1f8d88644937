/*
 * outcome.h
 *		What an HTTP status means for a delivery and for its endpoint.
 */
#ifndef VECTOR_OUTCOME_H
#define VECTOR_OUTCOME_H

/* The status of a request that got no final answer. */
#define NO_ANSWER 0

static inline bool
outcome_is_success(int status)
{
	return status >= 200 && status < 300;
}

static inline bool
outcome_is_gone(int status)
{
	return status == 410;
}

/* An answer proves that the server is up, unless it asks us to go away. */
static inline bool
outcome_is_unavailable(int status)
{
	return status == NO_ANSWER || status == 408 || status == 429 || status >= 500;
}

static inline bool
outcome_heeds_retry_after(int status)
{
	return status == 429 || status == 503;
}

#endif
