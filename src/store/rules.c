/*
 * rules.c
 *		What an SQL statement would do around a direct write: defaults, NOT NULL and triggers.
 *
 * With these, SQL can add a column that C does not know of, and tools such as
 * pg_repack that follow a table through a trigger see every change.  Only AFTER
 * ROW triggers fire: the delivery path cannot have its rows changed or skipped.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"

#include "store/rules.h"

/* The value of a null is otherwise unused, and so can tell one that was given from one that was not. */
#define NOT_GIVEN ((Datum) 0xDEFA)

void
rules_clear_row(TupleTableSlot *row)
{
	ExecStoreAllNullTuple(row);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		row->tts_values[i] = NOT_GIVEN;
}

/* As the table's owner, since a sender may not call the functions of the private schema. */
static void
apply_default(EState *estate, Relation table, TupleTableSlot *row, int position)
{
	MemoryContext caller_context = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	Expr *expression = (Expr *) build_column_default(table, position + 1);
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(table->rd_rel->relowner, security | SECURITY_LOCAL_USERID_CHANGE);
	row->tts_values[position] = ExecEvalExpr(ExecInitExpr(expression_planner(expression), NULL),
											 GetPerTupleExprContext(estate), &row->tts_isnull[position]);
	SetUserIdAndSecContext(user, security);
	MemoryContextSwitchTo(caller_context);
}

void
rules_complete_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row)
{
	TupleDesc shape = row->tts_tupleDescriptor;

	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute attribute;

		if (!row->tts_isnull[i] || (attribute = TupleDescAttr(shape, i))->attgenerated)
			continue;
		if (attribute->atthasdef && row->tts_values[i] == NOT_GIVEN)
			apply_default(estate, table->ri_RelationDesc, row, i);
		if (attribute->attnotnull && row->tts_isnull[i])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("vector_webhooks has no value for column \"%s\" of its table \"%s\"",
						   NameStr(attribute->attname), RelationGetRelationName(table->ri_RelationDesc)),
					errhint("Give the column a default, or drop it."));
	}
	if (shape->constr != NULL && shape->constr->has_generated_stored)
		ExecComputeStoredGenerated(table, estate, row, CMD_INSERT);
}

bool
rules_have_triggers(const ResultRelInfo *table)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;

	return triggers != NULL &&
		   (triggers->trig_insert_after_row || triggers->trig_update_after_row || triggers->trig_delete_after_row);
}

void
rules_fire_triggers(EState *estate, ResultRelInfo *table, ItemPointer old_row, TupleTableSlot *new_row)
{
	if (!rules_have_triggers(table))
		return;

	AfterTriggerBeginQuery();
	if (old_row == NULL)
		ExecARInsertTriggers(estate, table, new_row, NIL, NULL);
	else if (new_row == NULL)
		ExecARDeleteTriggers(estate, table, old_row, NULL, NULL, false);
	else
		ExecARUpdateTriggers(estate, table, NULL, NULL, old_row, NULL, new_row, NIL, NULL, false);
	AfterTriggerEndQuery(estate);
}
