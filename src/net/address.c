/*
 * address.c
 *		The guard that keeps requests away from private addresses.
 *
 * "Private" is everything that the IANA special-purpose registries do not call
 * globally reachable.  An IPv6 address that carries an IPv4 one is judged by
 * the address it leads to.
 */
#include "c.h"

#include <arpa/inet.h>

#include "net/address.h"

#define V4_OFFSET 12
#define V4_BITS (V4_OFFSET * 8)

/* clang-format off */
#define V4(a, b, c, bits) {{{[10] = 0xff, 0xff, (a), (b), (c), 0}}, V4_BITS + (bits)}
#define V6(a, b, bits) {{{(a) >> 8, (a) & 0xff, (b) >> 8, (b) & 0xff}}, (bits)}
/* clang-format on */

static const Network all_v4 = V4(0, 0, 0, 0);
static const Network global_v6 = V6(0x2000, 0, 3);
static const Network nat64 = V6(0x0064, 0xff9b, 96);
static const Network six_to_four = V6(0x2002, 0, 16);

static const Network special[] = {
	V4(0, 0, 0, 8),			/* this network */
	V4(10, 0, 0, 8),		/* private */
	V4(100, 64, 0, 10),		/* carrier-grade NAT */
	V4(127, 0, 0, 8),		/* loopback */
	V4(169, 254, 0, 16),	/* link-local, where clouds serve metadata */
	V4(172, 16, 0, 12),		/* private */
	V4(192, 0, 0, 24),		/* protocol assignments */
	V4(192, 0, 2, 24),		/* documentation */
	V4(192, 88, 99, 24),	/* 6to4 relays */
	V4(192, 168, 0, 16),	/* private */
	V4(198, 18, 0, 15),		/* benchmarking */
	V4(198, 51, 100, 24),	/* documentation */
	V4(203, 0, 113, 24),	/* documentation */
	V4(224, 0, 0, 3),		/* multicast, reserved and broadcast */
	V6(0x2001, 0, 23),		/* protocol assignments, Teredo among them */
	V6(0x2001, 0x0db8, 32), /* documentation */
	V6(0x3fff, 0, 20),		/* documentation */
};

static bool
contains(const Network *network, const Address *address)
{
	int whole = network->bits / 8;
	int rest = network->bits % 8;

	return memcmp(network->base.bytes, address->bytes, whole) == 0 &&
		   (rest == 0 || (network->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

static bool
any_contains(const Network *networks, int count, const Address *address)
{
	for (int i = 0; i < count; i++)
	{
		if (contains(&networks[i], address))
			return true;
	}
	return false;
}

/* The IPv4 address inside a NAT64 or 6to4 one.  Any other is returned as it is. */
static Address
destination_of(const Address *address)
{
	Address inner = all_v4.base;

	if (contains(&nat64, address))
		memcpy(inner.bytes + V4_OFFSET, address->bytes + V4_OFFSET, 4);
	else if (contains(&six_to_four, address))
		memcpy(inner.bytes + V4_OFFSET, address->bytes + 2, 4);
	else
		return *address;
	return inner;
}

bool
address_is_allowed(const Address *address, const NetworkList *exceptions)
{
	Address destination = destination_of(address);

	if (network_list_contains(exceptions, address) || network_list_contains(exceptions, &destination))
		return true;
	return (contains(&all_v4, &destination) || contains(&global_v6, &destination)) &&
		   !any_contains(special, lengthof(special), &destination);
}

Refusal
address_judge(const Reach *reach, const Address *address, bool is_own, bool is_plain_http)
{
	Address destination = destination_of(address);

	if (network_list_contains(reach->internal, address) || network_list_contains(reach->internal, &destination))
		return is_own ? NOT_REFUSED : REFUSED_ADDRESS;
	if (!address_is_allowed(address, reach->allowed))
		return REFUSED_ADDRESS;
	return is_plain_http && !reach->allow_http ? REFUSED_HTTP : NOT_REFUSED;
}

bool
address_parse(Span text, Address *address)
{
	char buffer[INET6_ADDRSTRLEN];

	if (text.length > 2 && text.start[0] == '[' && text.start[text.length - 1] == ']')
		text = (Span){text.start + 1, text.length - 2};
	*address = all_v4.base;
	return text_copy(text, buffer, sizeof(buffer)) && (inet_pton(AF_INET, buffer, address->bytes + V4_OFFSET) == 1 ||
													   inet_pton(AF_INET6, buffer, address->bytes) == 1);
}

bool
network_list_contains(const NetworkList *list, const Address *address)
{
	return any_contains(list->networks, list->count, address);
}

bool
network_parse(Span text, Network *network)
{
	const char *slash = memchr(text.start, '/', text.length);
	Span address = {text.start, slash ? (size_t) (slash - text.start) : text.length};
	char digits[4];

	network->bits = 128;
	if (!address_parse(address, &network->base))
		return false;
	if (slash == NULL)
		return true;

	if (!text_copy((Span){slash + 1, text.length - address.length - 1}, digits, sizeof(digits)) || digits[0] == '\0' ||
		digits[strspn(digits, "0123456789")] != '\0')
		return false;
	network->bits = (int) strtol(digits, NULL, 10) + (memchr(address.start, ':', address.length) ? 0 : V4_BITS);
	return network->bits <= 128;
}

bool
network_list_parse(const char *text, NetworkList *list, Span *bad)
{
	list->count = 0;
	while (text_next_item(&text, ",; \t\r\n", bad))
	{
		if (list->count == MAX_NETWORKS || !network_parse(*bad, &list->networks[list->count]))
			return false;
		list->count++;
	}
	return true;
}
