/*
 * host_list.c
 *		A list of hosts, domains and networks, written as for the variable no_proxy.
 */
#include "c.h"

#include "net/host_list.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static Span
without_prefix(Span text, char prefix)
{
	return text.length > 0 && text.start[0] == prefix ? (Span){text.start + 1, text.length - 1} : text;
}

static Span
without_final_dot(Span name)
{
	return name.length > 0 && name.start[name.length - 1] == '.' ? (Span){name.start, name.length - 1} : name;
}

static bool
add_name(HostList *list, Span item)
{
	Span name = without_final_dot(without_prefix(without_prefix(item, '*'), '.'));
	char *copy = list->names + list->names_size;

	if (name.length == 0 || !text_copy(name, copy, sizeof(list->names) - list->names_size) ||
		strspn(copy, NAME_CHARACTERS) != name.length)
		return false;
	list->names_size += name.length + 1;
	return true;
}

bool
host_list_parse(const char *text, HostList *list, Span *bad)
{
	NetworkList *networks = &list->networks;

	memset(list, 0, sizeof(*list));
	while (text_next_item(&text, ",; \t\r\n", bad))
	{
		if (networks->count == MAX_NETWORKS)
			return false;
		if (text_equals(*bad, span_of("*")))
			list->everything = true;
		else if (network_parse(*bad, &networks->networks[networks->count]))
			networks->count++;
		else if (!add_name(list, *bad))
			return false;
	}
	return true;
}

static bool
is_in_domain(Span host, Span domain)
{
	size_t front = host.length - domain.length;

	return host.length >= domain.length && (front == 0 || host.start[front - 1] == '.') &&
		   pg_strncasecmp(host.start + front, domain.start, domain.length) == 0;
}

bool
host_list_contains(const HostList *list, Span host)
{
	Address address;

	if (list->everything)
		return true;
	if (address_parse(host, &address))
		return network_list_contains(&list->networks, &address);
	for (const char *name = list->names; name < list->names + list->names_size; name += strlen(name) + 1)
	{
		if (is_in_domain(without_final_dot(host), span_of(name)))
			return true;
	}
	return false;
}
