/* An address has one value however it is written, and an IPv4 one has one verdict however it is wrapped. */
#include "fuzz.h"

#include <arpa/inet.h>

#include "net/address.h"

static void
fuzz(Span bytes, const char *string)
{
	static const NetworkList no_exceptions;
	Address address;
	Address again;
	Address mapped = {{[10] = 0xff, 0xff}};
	Address nat64 = {{0x00, 0x64, 0xff, 0x9b}};
	Address six_to_four = {{0x20, 0x02}};
	char text[INET6_ADDRSTRLEN];
	bool allowed;

	if (!address_parse(bytes, &address))
		return;
	REQUIRE(inet_ntop(AF_INET6, address.bytes, text, sizeof(text)) != NULL);
	REQUIRE(address_parse(span_of(text), &again) && memcmp(&again, &address, sizeof(address)) == 0);
	(void) address_is_allowed(&address, &no_exceptions);

	memcpy(mapped.bytes + 12, address.bytes + 12, 4);
	memcpy(nat64.bytes + 12, address.bytes + 12, 4);
	memcpy(six_to_four.bytes + 2, address.bytes + 12, 4);
	allowed = address_is_allowed(&mapped, &no_exceptions);
	REQUIRE(address_is_allowed(&nat64, &no_exceptions) == allowed);
	REQUIRE(address_is_allowed(&six_to_four, &no_exceptions) == allowed);
	REQUIRE(!allowed || (address.bytes[12] != 10 && address.bytes[12] != 127));
}
