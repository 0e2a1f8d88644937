/*
 * aside.h
 *		Deliveries and endpoints that the worker passes over for now.
 */
#ifndef VECTOR_ASIDE_H
#define VECTOR_ASIDE_H

#include "utils/uuid.h"

#include "base/clock.h"

/* Name the delivery or endpoint that an error would now be blamed on, or NULL for none. */
extern void aside_suspect(const pg_uuid_t *id);
extern bool aside_has_suspect(void);

/* Set it aside for a while.  error is NULL if it only met a lock; wasted_us is what the transaction had taken. */
extern void aside_add_suspect(const char *error, int64 wasted_us);

/* Set a delivery aside until the settings are read again. */
extern void aside_until_reload(const pg_uuid_t *id);
extern void aside_reloaded(void);

/* For either reason, and for the first. */
extern bool aside_has(const pg_uuid_t *id);
extern bool aside_is_suspect(const pg_uuid_t *id);

/* When the suspects get another chance, and giving it.  A sweep has to find them. */
extern Instant aside_pardon_at(void);
extern void aside_pardon(void);

#endif
