/*
 * rejections.c
 *		How many requests each source has rejected, and why the last time.
 *
 * Anyone on the internet can cause a rejection, so it must write nothing to disk, and its count must outlive the
 * route's rollback.  A source has its place in one small bucket.  In a full bucket it takes that of the source whose
 * last rejection is the oldest, so no request costs more than a look at one bucket, and nothing needs cleaning up.
 *
 * LOCK_REJECTIONS guards all of it, and no other lock is taken under it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "shmem/rejections.h"
#include "shmem/shmem.h"

#define NUM_BUCKETS 256
#define BUCKET_SIZE 16

typedef struct Place
{
	Oid database; /* invalid while the place is free */
	uint64 source;
	Rejections rejections;
} Place;

static Place *places;

void
rejections_shmem_init(void)
{
	places = shmem_struct("vector_webhooks rejections", sizeof(Place) * NUM_BUCKETS * BUCKET_SIZE);
}

static bool
belongs_to(const Place *place, uint64 source)
{
	return place->database == MyDatabaseId && place->source == source;
}

static bool
matters_less(const Rejections *a, const Rejections *b)
{
	return a->last_at != b->last_at ? a->last_at < b->last_at : a->genuine_at < b->genuine_at;
}

/* The source's place, or else the one that it would take. */
static Place *
find_place(uint64 source)
{
	Place *bucket = &places[(source % NUM_BUCKETS) * BUCKET_SIZE];
	Place *least = bucket;

	for (Place *place = bucket; place < bucket + BUCKET_SIZE; place++)
	{
		if (belongs_to(place, source))
			return place;
		if (matters_less(&place->rejections, &least->rejections))
			least = place;
	}
	return least;
}

static void
add_request(Rejections *rejections, const char *reason, TimestampTz now)
{
	if (reason == NULL)
	{
		rejections->in_a_row = 0;
		rejections->genuine_at = now;
		return;
	}
	rejections->count++;
	rejections->in_a_row++;
	rejections->last_at = now;
	strlcpy(rejections->reason, reason, pg_mbcliplen(reason, (int) strlen(reason), sizeof(rejections->reason) - 1) + 1);
}

void
rejections_note(uint64 source, const char *reason)
{
	TimestampTz now = GetCurrentTimestamp();
	Place *place;

	shmem_lock(LOCK_REJECTIONS, LW_EXCLUSIVE);
	place = find_place(source);

	/* A source that is well does not push out one that has rejected something. */
	if (!belongs_to(place, source) && (reason != NULL || place->rejections.count == 0))
		*place = (Place){MyDatabaseId, source};
	if (belongs_to(place, source))
		add_request(&place->rejections, reason, now);
	shmem_unlock(LOCK_REJECTIONS);
}

Rejections
rejections_read(uint64 source)
{
	Rejections rejections = {0};
	const Place *place;

	shmem_lock(LOCK_REJECTIONS, LW_SHARED);
	place = find_place(source);
	if (belongs_to(place, source))
		rejections = place->rejections;
	shmem_unlock(LOCK_REJECTIONS);
	return rejections;
}
