/*
 * address.h
 *		The guard that keeps requests away from private addresses.
 */
#ifndef VECTOR_ADDRESS_H
#define VECTOR_ADDRESS_H

#include "base/text.h"

#define MAX_NETWORKS 256

/* IPv6, or IPv4 in its mapped form ::ffff:a.b.c.d. */
typedef struct Address
{
	uint8 bytes[16];
} Address;

typedef struct Network
{
	Address base;
	int bits;
} Network;

typedef struct NetworkList
{
	int count;
	Network networks[MAX_NETWORKS];
} NetworkList;

/* False if the text is not an IP address. */
extern bool address_parse(Span text, Address *address);

/* Whether the address is public, or in one of the exceptions. */
extern bool address_is_allowed(const Address *address, const NetworkList *exceptions);

/* What the settings allow. */
typedef struct Reach
{
	const NetworkList *allowed;	 /* private networks for every request */
	const NetworkList *internal; /* for the application's own requests, and closed to all others */
	bool allow_http;			 /* beyond the internal networks */
} Reach;

typedef enum Refusal
{
	NOT_REFUSED,
	REFUSED_ADDRESS,
	REFUSED_HTTP
} Refusal;

/* Whether a request may go to an address.  is_own: the application chose its URL, and no tenant did. */
extern Refusal address_judge(const Reach *reach, const Address *address, bool is_own, bool is_plain_http);

/* Read a CIDR network or a single address. */
extern bool network_parse(Span text, Network *network);

extern bool network_list_contains(const NetworkList *list, const Address *address);

/* Read a list of CIDR networks or single addresses.  On failure, *bad is the item at fault. */
extern bool network_list_parse(const char *text, NetworkList *list, Span *bad);

#endif
