/*
 * bare_loop.c
 *		The limit for any sender built on libcurl: sign and post, with no database.
 *
 * Usage: bare_loop WARM_UP COUNT IN_FLIGHT KEY BODY CA_FILE URL...
 *
 * Prints the seconds that COUNT requests take after the warm-up, and fails on any answer but 204.
 *
 * With "-" for the URL, each line of its input is a URL, a space and a body to post.  It answers an
 * empty line with the number of requests that have finished, and ends with its input.
 */
#include <curl/curl.h>
#include <err.h>
#include <fcntl.h>
#include <malloc.h>
#include <openssl/evp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_IN_FLIGHT 16384

typedef struct Slot
{
	CURL *easy;
	struct curl_slist *headers;
} Slot;

static CURLM *multi;
static EVP_MAC_CTX *hmac;
static const char *body;

static double
seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void
set_key(const char *key)
{
	OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string("digest", "SHA256", 6), OSSL_PARAM_END};

	hmac = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, "HMAC", NULL));
	if (!hmac || !EVP_MAC_init(hmac, (const unsigned char *) key, strlen(key), digest))
		errx(1, "could not set up HMAC");
}

static void
sign(const char *prefix, unsigned char *base64)
{
	unsigned char mac[32];
	size_t length;

	if (!EVP_MAC_init(hmac, NULL, 0, NULL) || !EVP_MAC_update(hmac, (const unsigned char *) prefix, strlen(prefix)) ||
		!EVP_MAC_update(hmac, (const unsigned char *) body, strlen(body)) ||
		!EVP_MAC_final(hmac, mac, &length, sizeof(mac)))
		errx(1, "could not sign");
	EVP_EncodeBlock(base64, mac, (int) length);
}

static void
post(Slot *slot, long number)
{
	long now = time(NULL);
	unsigned char signature[45];
	char line[100];

	/* The id is as long as a UUID. */
	snprintf(line, sizeof(line), "%036ld.%ld.", number, now);
	sign(line, signature);

	curl_slist_free_all(slot->headers);
	slot->headers = curl_slist_append(NULL, "content-type: application/json");
	curl_slist_append(slot->headers, "Expect:");
	snprintf(line, sizeof(line), "webhook-id: %036ld", number);
	curl_slist_append(slot->headers, line);
	snprintf(line, sizeof(line), "webhook-timestamp: %ld", now);
	curl_slist_append(slot->headers, line);
	snprintf(line, sizeof(line), "webhook-signature: v1,%s", signature);
	curl_slist_append(slot->headers, line);

	curl_easy_setopt(slot->easy, CURLOPT_HTTPHEADER, slot->headers);
	curl_multi_add_handle(multi, slot->easy);
}

static void
open_slot(Slot *slot, const char *url, const char *ca_file)
{
	if (!(slot->easy = curl_easy_init()))
		errx(1, "out of memory");
	curl_easy_setopt(slot->easy, CURLOPT_PRIVATE, slot);
	curl_easy_setopt(slot->easy, CURLOPT_URL, url);
	curl_easy_setopt(slot->easy, CURLOPT_CAINFO, ca_file);
	curl_easy_setopt(slot->easy, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(slot->easy, CURLOPT_PROXY, "");
	curl_easy_setopt(slot->easy, CURLOPT_IPRESOLVE, (long) CURL_IPRESOLVE_V4);
	curl_easy_setopt(slot->easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(slot->easy, CURLOPT_TIMEOUT, 15L);
	curl_easy_setopt(slot->easy, CURLOPT_USERAGENT, "bare-libcurl-loop");
	curl_easy_setopt(slot->easy, CURLOPT_POSTFIELDS, body);
}

static Slot *
finish(const CURLMsg *message)
{
	Slot *slot;
	long status;

	curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &slot);
	curl_easy_getinfo(slot->easy, CURLINFO_RESPONSE_CODE, &status);
	if (message->data.result != CURLE_OK || status != 204)
		errx(1, "status %ld: %s", status, curl_easy_strerror(message->data.result));
	curl_multi_remove_handle(multi, slot->easy);
	return slot;
}

static void
post_all(Slot *slots, long in_flight, long count)
{
	long posted, finished = 0;

	for (posted = 0; posted < in_flight && posted < count; posted++)
		post(&slots[posted], posted);
	while (finished < count)
	{
		CURLMsg *message;
		int unused;

		curl_multi_poll(multi, NULL, 0, 1000, NULL);
		curl_multi_perform(multi, &unused);
		while ((message = curl_multi_info_read(multi, &unused)))
		{
			Slot *slot = finish(message);

			finished++;
			if (posted < count)
				post(slot, posted++);
		}
	}
}

static void
post_line(Slot *slot, char *line)
{
	static long posted;

	curl_easy_setopt(slot->easy, CURLOPT_URL, strsep(&line, " "));
	body = strsep(&line, "\n");
	curl_easy_setopt(slot->easy, CURLOPT_COPYPOSTFIELDS, body);
	post(slot, posted++);
}

/* The next whole line of the input, which does not block.  NULL if there is none yet. */
static char *
next_line(void)
{
	static char line[4096];
	static size_t length;

	clearerr(stdin);
	if (fgets(line + length, (int) (sizeof(line) - length), stdin) != NULL)
		length = strlen(line);
	else if (feof(stdin))
		exit(0);
	if (length == 0 || line[length - 1] != '\n')
		return NULL;
	length = 0;
	return line;
}

/* A receiver can close a connection just as it is used again. */
static bool
repeat_if_lost(const CURLMsg *message)
{
	CURL *easy = message->easy_handle;
	CURLcode code = message->data.result;

	if (code != CURLE_SEND_ERROR && code != CURLE_RECV_ERROR && code != CURLE_GOT_NOTHING)
		return false;
	curl_multi_remove_handle(multi, easy);
	curl_multi_add_handle(multi, easy);
	return true;
}

static void
post_input(Slot *slots, long in_flight)
{
	static Slot *spare[MAX_IN_FLIGHT];
	struct curl_waitfd input = {.fd = STDIN_FILENO, .events = CURL_WAIT_POLLIN};
	long spares, finished = 0;

	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	setlinebuf(stdout);
	for (spares = 0; spares < in_flight; spares++)
		spare[spares] = &slots[spares];
	for (;;)
	{
		CURLMsg *message;
		char *line;
		int unused;

		while (spares > 0 && (line = next_line()))
		{
			if (line[0] == '\n')
				printf("%ld\n", finished);
			else
				post_line(spare[--spares], line);
		}
		curl_multi_poll(multi, &input, spares > 0, 1000, NULL);
		curl_multi_perform(multi, &unused);
		while ((message = curl_multi_info_read(multi, &unused)))
		{
			if (repeat_if_lost(message))
				continue;
			spare[spares++] = finish(message);
			finished++;
		}
	}
}

int
main(int argc, char **argv)
{
	static Slot slots[MAX_IN_FLIGHT];
	long in_flight;
	double start;

	if (argc < 8 || (in_flight = atol(argv[3])) > MAX_IN_FLIGHT)
		errx(2, "usage: bare_loop WARM_UP COUNT IN_FLIGHT KEY BODY CA_FILE URL...");
	set_key(argv[4]);
	body = argv[5];

	/* libcurl frees large buffers after each request; giving them back to the kernel is slow. */
	mallopt(M_TRIM_THRESHOLD, 256 * 1024 * 1024);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	multi = curl_multi_init();
	curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 2 * in_flight);
	for (int i = 0; i < in_flight; i++)
		open_slot(&slots[i], argv[7 + i % (argc - 7)], argv[6]);

	if (strcmp(argv[7], "-") == 0)
		post_input(slots, in_flight);
	post_all(slots, in_flight, atol(argv[1]));
	start = seconds();
	post_all(slots, in_flight, atol(argv[2]));
	printf("%f\n", seconds() - start);
	return 0;
}
