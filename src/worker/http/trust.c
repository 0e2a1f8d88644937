/*
 * trust.c
 *		Whose certificates we accept: those of vector.ca_file, or else the system's.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "common/hashfn.h"

#include "settings.h"
#include "worker/http/trust.h"

const char *
trust_file(void)
{
	return settings.ca_file[0] != '\0' ? settings.ca_file : curl_version_info(CURLVERSION_NOW)->cainfo;
}

uint64
trust_version(void)
{
	const char *file = trust_file();
	struct stat status;

	if (file == NULL || stat(file, &status) != 0)
		return 0;
	return hash_combine64(hash_combine64(status.st_ino, status.st_size),
						  hash_combine64(status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
}

void
trust_configure(CURL *easy)
{
	const char *file = trust_file();

	if (file == NULL)
		return;

	/* The system's directory would be trusted beside the file, and has libcurl parse the file for each connection. */
	curl_easy_setopt(easy, CURLOPT_CAINFO, file);
	curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, file);
	curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, NULL);
}
