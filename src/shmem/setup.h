/*
 * setup.h
 *		Setting up the extension's shared memory.
 */
#ifndef VECTOR_SETUP_H
#define VECTOR_SETUP_H

extern void shmem_install_hooks(void);

#endif
