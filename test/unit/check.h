/*
 * check.h
 *		Assertions for the tests of the pure files.  Each test is a program that exits 0 if all hold.
 */
#ifndef VECTOR_CHECK_H
#define VECTOR_CHECK_H

#define CHECK(condition)                                                                                               \
	do                                                                                                                 \
	{                                                                                                                  \
		if (!(condition))                                                                                              \
		{                                                                                                              \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                                    \
			exit(1);                                                                                                   \
		}                                                                                                              \
	} while (0)

#endif
