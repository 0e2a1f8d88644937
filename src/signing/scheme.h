/*
 * scheme.h
 *		The ways in which senders sign webhooks, for signing and for verifying.
 */
#ifndef VECTOR_SCHEME_H
#define VECTOR_SCHEME_H

#include "base/timestamp.h"
#include "signing/signature.h"

/* No known sender's header is longer, and each Ed25519 signature in it takes a while to check. */
#define SCHEME_MAX_HEADER_BYTES 1024

/* Patterns hold {id}, {timestamp}, {body} and {signature}. */
typedef struct Scheme
{
	const char *name; /* as its sender spells it; it is stored in lower case */
	const char *header;
	const char *signs; /* the pattern of what is signed */
	const char *value; /* the pattern of the header's value */
	Hash hash;
	TimestampFormat timestamp_format;
	bool base64;   /* or hex */
	bool standard; /* the secret is a whsec_, whsk_ or whpk_ key, and signature.h writes the value */

	/* Where else a request says these things; each may be NULL. */
	const char *timestamp_header;
	const char *id_header;
	const char *id_path;
	const char *type_header;
	const char *type_path; /* failing both, the type is at $.type */
} Scheme;

/* What patterns are filled with.  What a request lacks is empty. */
typedef struct Signed
{
	Span id;
	Span timestamp;
	Span body;
	Span signature;
} Signed;

typedef enum SchemeVerdict
{
	VERDICT_GENUINE,
	VERDICT_NO_ID,
	VERDICT_NO_TIMESTAMP,
	VERDICT_MISMATCH,
	VERDICT_UNTIMELY
} SchemeVerdict;

/* The one list of schemes: SQL's checks and the portal's choices are read from it.  It ends with a NULL name. */
extern const Scheme schemes[];

/* NULL if there is none of that name. */
extern const Scheme *scheme_find(Span name);

/* What is wrong with a scheme's patterns, or NULL. */
extern const char *scheme_problem(const Scheme *scheme);

/* Append the header's value.  False if the secret does not suit the scheme, or OpenSSL fails. */
extern bool scheme_sign(const Scheme *scheme, Span secret, const Signed *parts, StringInfo out);

/*
 * parts has the body, and the id and timestamp of other headers; it gets those that the value holds, which point into
 * it. Times are in seconds.  How long it takes says nothing of the right signature.
 */
extern SchemeVerdict scheme_verify(const Scheme *scheme, Span secret, const char *value, Signed *parts, double now,
								   double tolerance);

#endif
