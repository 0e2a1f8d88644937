/*
 * gate.h
 *		The way in to the public functions that are written in SQL.
 */
#ifndef VECTOR_GATE_H
#define VECTOR_GATE_H

/* A call of a public function that is under way. */
typedef struct GateCall
{
	Oid role;
	const char *search_path;
	bool as_manager;   /* it may reach only webhooks */
	bool for_provider; /* it is no customer's, even so */
	bool audited;
} GateCall;

/* The innermost one, or NULL. */
extern GateCall *gate_current_call(void);

/* The caller of the innermost public function, as vector_internal.caller() gives it. */
extern Datum gate_caller(void);

#endif
