/*
 * form.h
 *		Reading a body of the type application/x-www-form-urlencoded.
 */
#ifndef VECTOR_FORM_H
#define VECTOR_FORM_H

#include "base/text.h"

/*
 * If the body is a form, append it as JSON: the value of "payload" if that is its only field, which is how GitHub and
 * Slack wrap their JSON, and otherwise an object of strings.
 */
extern bool form_to_json(StringInfo out, Span body, Span content_type);

#endif
