/*
 * stored_template.h
 *		Opening an endpoint's template, which may hold an API key and so is stored like a secret.
 */
#ifndef VECTOR_STORED_TEMPLATE_H
#define VECTOR_STORED_TEMPLATE_H

#include "base/text.h"

/* The template in UTF-8.  If it cannot be opened, the error holds the delivery. */
extern Span stored_template_open(Span stored);

#endif
