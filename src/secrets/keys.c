/*
 * keys.c
 *		The keys in vector.key_file.
 *
 * Each process reads the file when it first needs a key, and again after a
 * reload.  It also looks again when a key is missing: a new session may have
 * sealed with a key that was added since the last reload.
 */
#include "postgres.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base64.h"
#include "portability/instr_time.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/text.h"
#include "secrets/keys.h"
#include "settings.h"

#define MAX_KEYS 64
#define MAX_FILE_BYTES 16384
#define LOOK_AGAIN_SECONDS 1

static struct
{
	Key keys[MAX_KEYS];
	int count;
	char problem[200];
	bool loaded;
	TimestampTz reload_time;
	instr_time read_at;
} ring;

static bool fail(const char *format, ...) pg_attribute_printf(1, 2);

static bool
fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(ring.problem, sizeof(ring.problem), format, args);
	va_end(args);
	return false;
}

/* The server's rule for its TLS key, which lets root hand a file over by way of a group. */
static bool
check_file(int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return fail("cannot be read: %m");
	if (!S_ISREG(status.st_mode))
		return fail("is not a regular file");
	if (status.st_uid != geteuid() && status.st_uid != 0)
		return fail("must be owned by the server's user or by root");
	if (status.st_mode & (status.st_uid == 0 ? S_IWGRP | S_IXGRP | S_IRWXO : S_IRWXG | S_IRWXO))
		return fail("is open to others: its mode must be 0600, or 0640 if root owns it");
	if (status.st_size > MAX_FILE_BYTES)
		return fail("is larger than %d bytes", MAX_FILE_BYTES);
	return true;
}

static bool
read_text(int fd, char text[MAX_FILE_BYTES + 1])
{
	ssize_t length = read(fd, text, MAX_FILE_BYTES);

	if (length < 0)
		return fail("cannot be read: %m");
	text[length] = '\0';
	return strlen(text) == (size_t) length || fail("is not text: write each key in base64");
}

static bool
add_key(Span line, int number)
{
	Key *key = &ring.keys[ring.count];
	unsigned char digest[SHA256_DIGEST_LENGTH];

	if (ring.count == MAX_KEYS)
		return fail("holds more than %d keys", MAX_KEYS);
	if (pg_b64_decode(line.start, (int) line.length, (void *) key->bytes, KEY_BYTES) != KEY_BYTES)
		return fail("does not have %d bytes in base64 on line %d", KEY_BYTES, number);
	SHA256(key->bytes, KEY_BYTES, digest);
	hex_encode((const char *) digest, KEY_ID_LENGTH / 2, key->id);
	ring.count++;
	return true;
}

static bool
parse(const char *text)
{
	for (int number = 1; *text != '\0'; number++)
	{
		size_t length = strcspn(text, "\n");
		Span line = text_trim((Span){text, length}, true);

		if (line.length > 0 && line.start[0] != '#' && !add_key(line, number))
			return false;
		text += length + (text[length] != '\0');
	}
	return ring.count > 0 || fail("holds no key");
}

static void
load(void)
{
	char text[MAX_FILE_BYTES + 1];
	int fd;

	OPENSSL_cleanse(&ring, sizeof(ring));
	ring.loaded = true;
	ring.reload_time = PgReloadTime;
	INSTR_TIME_SET_CURRENT(ring.read_at);
	if (settings.key_file[0] == '\0')
		return;

	/* Opening a pipe would wait for its writer. */
	fd = BasicOpenFile(settings.key_file, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
	{
		fail("cannot be opened: %m");
		return;
	}
	if (!check_file(fd) || !read_text(fd, text) || !parse(text))
		ring.count = 0;
	close(fd);
	OPENSSL_cleanse(text, sizeof(text));
}

static void
follow_reload(void)
{
	if (!ring.loaded || ring.reload_time != PgReloadTime)
		load();
}

static void
look_again(void)
{
	instr_time age;

	INSTR_TIME_SET_CURRENT(age);
	INSTR_TIME_SUBTRACT(age, ring.read_at);
	if (INSTR_TIME_GET_DOUBLE(age) >= LOOK_AGAIN_SECONDS)
		load();
}

static const Key *
search(const char *id)
{
	for (int i = 0; i < ring.count; i++)
	{
		if (memcmp(ring.keys[i].id, id, KEY_ID_LENGTH) == 0)
			return &ring.keys[i];
	}
	return NULL;
}

const char *
keys_problem(void)
{
	follow_reload();
	if (ring.problem[0] != '\0')
		look_again();
	return ring.problem[0] != '\0' ? ring.problem : NULL;
}

const Key *
keys_newest(void)
{
	return keys_problem() == NULL && ring.count > 0 ? &ring.keys[0] : NULL;
}

const Key *
keys_find(const char *id)
{
	follow_reload();
	if (search(id) == NULL)
		look_again();
	return search(id);
}
