/*
 * trust.h
 *		Whose certificates we accept: those of vector.ca_file, or else the system's.
 */
#ifndef VECTOR_TRUST_H
#define VECTOR_TRUST_H

#include <curl/curl.h>

/* The PEM file of the authorities.  NULL where libcurl was built to use only a directory. */
extern const char *trust_file(void);

/* For a handle whose options are at their defaults.  Covers the server and an https proxy alike.  Raises no error. */
extern void trust_configure(CURL *easy);

/* Changes whenever the file of authorities does. */
extern uint64 trust_version(void);

#endif
