/*
 * visibility.h
 *		Planning queries on the views that hide other tenants' rows.
 */
#ifndef VECTOR_VISIBILITY_H
#define VECTOR_VISIBILITY_H

extern void visibility_install_hook(void);

#endif
