/* vector.allowed_networks: a list either allows each network in it, or points at its own faulty item. */
#include "fuzz.h"

#include "net/address.h"

static void
fuzz(Span bytes, const char *string)
{
	NetworkList list;
	Span bad;

	if (!network_list_parse(string, &list, &bad))
	{
		REQUIRE(bad.length > 0 && bad.start >= string && bad.start + bad.length <= string + strlen(string));
		return;
	}
	for (int i = 0; i < list.count; i++)
	{
		REQUIRE(list.networks[i].bits >= 0 && list.networks[i].bits <= 128);
		REQUIRE(address_is_allowed(&list.networks[i].base, &list));
	}
}
