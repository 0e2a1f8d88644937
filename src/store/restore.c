/*
 * restore.c
 *		Noticing that the server was started from a base backup.
 *
 * A restored server has the original's tokens and OIDs.  What tells it apart
 * is gone once recovery has begun, so a start that finds it draws a mark, and
 * keeps that in the data directory.  The mark is part of this_database(), so
 * all that was made before is foreign from then on.  A standby of this server
 * gets the file with its base backup.  pg_upgrade leaves it behind, so each
 * database notes the mark too: see vector_internal.note_restore().
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "storage/fd.h"

#include "store/restore.h"

#define MARK_FILE "vector_webhooks.restore"
#define NEW_MARK_FILE MARK_FILE ".new"

/* Every process inherits it from the postmaster. */
static int64 mark;

static bool
exists(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0;
}

/* Its first bytes.  Returns how many. */
static size_t
read_start(const char *path, void *buffer, size_t size)
{
	FILE *file = AllocateFile(path, PG_BINARY_R);
	size_t length;

	if (file == NULL)
		ereport(FATAL, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
	length = fread(buffer, 1, size, file);
	FreeFile(file);
	return length;
}

/* pg_rewind writes a label too, to say where recovery begins. */
static bool
is_rewound(void)
{
	char label[1024] = "";

	read_start(BACKUP_LABEL_FILE, label, sizeof(label) - 1);
	return strstr(label, "\nBACKUP METHOD: pg_rewind\n") != NULL;
}

static bool
is_being_restored(void)
{
	bool is_standby = exists(STANDBY_SIGNAL_FILE);
	bool recovers_archive = exists(RECOVERY_SIGNAL_FILE);

	if (recoveryTarget != RECOVERY_TARGET_UNSET && (is_standby || recovers_archive))
		return true;
	if (is_standby)
		return false;
	return exists(BACKUP_LABEL_FILE) ? !is_rewound() : recovers_archive;
}

static void
draw_mark(void)
{
	FILE *file;

	if (!pg_strong_random(&mark, sizeof(mark)))
		ereport(FATAL, errmsg("could not generate a random number"));
	mark |= 1;

	file = AllocateFile(NEW_MARK_FILE, PG_BINARY_W);
	if (file == NULL || fwrite(&mark, sizeof(mark), 1, file) != 1 || FreeFile(file) != 0)
		ereport(FATAL, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", NEW_MARK_FILE));
	durable_rename(NEW_MARK_FILE, MARK_FILE, FATAL);
	ereport(LOG, errmsg("this server is being restored from a backup, so its webhooks are held"),
			errhint("If it is the one that should call customers, run SELECT vector_resume() in each database."));
}

void
restore_detect(void)
{
	if (is_being_restored() || (exists(MARK_FILE) && read_start(MARK_FILE, &mark, sizeof(mark)) != sizeof(mark)))
		draw_mark();
}

int64
restore_mark(void)
{
	return mark;
}
