/*
 * templates.h
 *		Templates for SQL.
 */
#ifndef VECTOR_TEMPLATES_H
#define VECTOR_TEMPLATES_H

#include "format/template.h"

/* The most bytes that a template or a form may make: enough to encode the largest payload. */
extern int templates_max_output(void);

/* Raise the error that a problem stands for, if it is one. */
extern void templates_report(TemplateProblem problem, Span culprit, int max_bytes);

#endif
