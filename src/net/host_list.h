/*
 * host_list.h
 *		A list of hosts, domains and networks, written as for the variable no_proxy.
 */
#ifndef VECTOR_HOST_LIST_H
#define VECTOR_HOST_LIST_H

#include "net/address.h"

typedef struct HostList
{
	bool everything;
	NetworkList networks;
	size_t names_size;
	char names[8192]; /* each ended by a NUL */
} HostList;

/* On failure, *bad is the item at fault. */
extern bool host_list_parse(const char *text, HostList *list, Span *bad);

/* A name also covers those below it.  A network covers a host that is written as an address, and no name. */
extern bool host_list_contains(const HostList *list, Span host);

#endif
