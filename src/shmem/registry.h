/*
 * registry.h
 *		Which databases have the extension and which workers run, in shared memory.
 *
 * Which endpoints a wake names is a hint that saves waiting: a worker reads all
 * of its queue when it starts, and again now and then.  The workers' slots are
 * trusted: they are what keeps an endpoint from having two owners.
 */
#ifndef VECTOR_REGISTRY_H
#define VECTOR_REGISTRY_H

#include "access/xlogdefs.h"
#include "storage/latch.h"
#include "utils/uuid.h"

#include "base/clock.h"

#define ERROR_TEXT_SIZE 256
#define WAKES_PER_WORKER 1024

typedef enum WorkerKind
{
	WORKER_DELIVERY,
	WORKER_ALERTS,
	WORKER_FUNCTIONS,
	WORKER_MAIL,
	WORKER_RELAY,
	NUM_WORKER_KINDS
} WorkerKind;

extern const char *const worker_kind_names[NUM_WORKER_KINDS];

/* What the launcher asks of a worker. */
typedef struct WorkerJob
{
	Oid database;
	WorkerKind kind;
	int index; /* a delivery worker owns the endpoints that hash to index */
	int count; /* out of count */
} WorkerJob;

/* "Read this endpoint's queue from due_at on." */
typedef struct Wake
{
	pg_uuid_t endpoint_id;
	TimestampTz due_at;
} Wake;

typedef struct WorkerStatus
{
	WorkerJob job;
	int pid; /* 0: the slot is free */
	bool stopping;
	TimestampTz started_at;
	TimestampTz heartbeat_at;
	int in_flight;
	int capacity;
	bool knows_busy;
	double busy;					  /* the share of its recent time, from 0 to 1 */
	XLogRecPtr awaited_lsn;			  /* that it waits for a synchronous standby to confirm, or invalid */
	char last_error[ERROR_TEXT_SIZE]; /* of this worker or its predecessor */
} WorkerStatus;

typedef enum Presence
{
	PRESENCE_UNKNOWN, /* a worker must go and look */
	PRESENCE_ABSENT,
	PRESENCE_INSTALLED
} Presence;

typedef struct DatabaseStatus
{
	Oid database; /* InvalidOid: the slot is free */
	Presence presence;
	uint32 announcements; /* lets a worker tell that CREATE EXTENSION overtook its look */
	uint32 orderly_exits; /* lets the launcher tell a worker that left from one that failed */
	Instant disconnected_until;
	bool out_of_slots;
	bool wanted[NUM_WORKER_KINDS]; /* side workers with work to do */
	char last_error[NUM_WORKER_KINDS][ERROR_TEXT_SIZE];
} DatabaseStatus;

extern void registry_shmem_init(void);

/* For any backend.  All act at once; see wakeup.h for acting at commit. */
extern void registry_announce(void);
extern void registry_wake_delivery(const Wake *wakes, int count, bool sweep);
extern void registry_wake_side_worker(WorkerKind kind);
extern void registry_disconnect(Instant until);
extern bool registry_database_status(Oid database, DatabaseStatus *status);
extern int registry_list_workers(Oid database, WorkerStatus **list);
extern bool registry_launcher_is_running(void);
extern bool registry_is_full(void);

/* Have the first delivery worker call trips_record(), whatever becomes of the caller's transaction. */
extern void registry_wake_for_trips(void);

/* For the launcher. */
extern void registry_join_as_launcher(void);
extern void registry_set_delivery_workers(int count);
extern bool registry_jobs_conflict(const WorkerJob *a, const WorkerJob *b);
extern bool registry_add_database(Oid database);
extern bool registry_remove_database(Oid database, bool only_if_absent);
extern int registry_list_databases(DatabaseStatus **list);
extern void registry_set_out_of_slots(Oid database, bool out_of_slots);

/* For workers. */
extern uint32 registry_announcements(void);
extern void registry_report_presence(bool installed, uint32 announcements);
extern bool registry_join(const WorkerJob *job);
extern const WorkerJob *registry_my_job(void);
extern bool registry_owns(const pg_uuid_t *endpoint_id);
extern int registry_take_wakes(Wake wakes[WAKES_PER_WORKER], bool *sweep, bool *trips);
extern void registry_take_wanted(void);
extern const volatile bool *registry_wanted_flag(void);
extern bool registry_must_disconnect(void);
extern void registry_heartbeat(int in_flight, int capacity, bool stopping);
extern void registry_report_busy(double share);
extern void registry_report_awaited(XLogRecPtr lsn);
extern void registry_report_error(const char *message);

#endif
