/*
 * role.h
 *		Acting as a user's role in a session that other roles use too.
 */
#ifndef VECTOR_CALLBACK_ROLE_H
#define VECTOR_CALLBACK_ROLE_H

/* What to go back to. */
typedef struct SavedRole
{
	Oid user;
	int security_context;
	int guc_level;
} SavedRole;

/* An error needs no matching role_restore(): aborting the (sub)transaction does that. */
extern SavedRole role_assume(const char *role, const char *search_path);
extern void role_restore(const SavedRole *saved);

/* Before the role's subtransaction commits: removes what an abort would have removed. */
extern void role_drop_objects(void);

/* After it, however it ended: resets what no transaction undoes. */
extern void role_reset_session(void);

#endif
