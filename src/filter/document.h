/*
 * document.h
 *		A payload as filters read it.
 */
#ifndef VECTOR_DOCUMENT_H
#define VECTOR_DOCUMENT_H

#include "base/text.h"

typedef enum ItemKind
{
	ITEM_NULL,
	ITEM_BOOLEAN,
	ITEM_NUMBER,   /* as JSON writes it */
	ITEM_STRING,   /* UTF-8, in which NUL is a character like any other */
	ITEM_DATETIME, /* ISO 8601; only a filter's methods make these */
	ITEM_ARRAY,
	ITEM_OBJECT
} ItemKind;

typedef struct JsonItem
{
	ItemKind kind;
	int32 length; /* of the text, in elements, or in members; 1 for true */
	union
	{
		const char *text;
		const struct JsonItem *items; /* an object has each key before its value, in jsonb's order */
	};
} JsonItem;

/* Takes any valid JSON.  Needs no budget: it reads the text once, and sorts each object's keys. */
extern const JsonItem *document_parse(Span json);

/* NULL if the object has no such key. */
extern const JsonItem *document_member(const JsonItem *object, const JsonItem *key);

static inline JsonItem
item_of_text(ItemKind kind, Span text)
{
	return (JsonItem){kind, (int32) text.length, {text.start}};
}

static inline Span
item_text(const JsonItem *item)
{
	return (Span){item->text, (size_t) item->length};
}

static inline bool
item_is_container(const JsonItem *item)
{
	return item->kind == ITEM_ARRAY || item->kind == ITEM_OBJECT;
}

#endif
