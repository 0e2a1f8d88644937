/*
 * feature_table.h
 *		Reading the definitions of features.
 */
#ifndef VECTOR_FEATURE_TABLE_H
#define VECTOR_FEATURE_TABLE_H

#include "shmem/features.h"

/* vector_feature_create enforces the same limit. */
#define MAX_COUNTED_ERRORS 50

typedef struct FeatureDefinition
{
	Feature feature;
	int num_errors;					/* 0: all count but a cancel */
	int errors[MAX_COUNTED_ERRORS]; /* SQLSTATEs and categories */
} FeatureDefinition;

/* Find a feature as last committed, or as this transaction changed it.  Needs no privileges. */
extern bool feature_table_find(const char *name, FeatureDefinition *definition);

/* Have every backend read definitions and trips again once this transaction commits. */
extern void feature_table_invalidate(void);

/* Free the counters of this database's features that were dropped, reset or never committed. */
extern void feature_table_sweep(void);

#endif
