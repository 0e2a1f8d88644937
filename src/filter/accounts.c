/*
 * accounts.c
 *		What filters have spent on earlier messages of the same transaction.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "filter/accounts.h"

typedef struct Account
{
	uint64 key;
	int64 amount;
} Account;

Accounts *
accounts_of_transaction(void)
{
	static Accounts accounts;

	accounts.context = TopTransactionContext;
	return &accounts;
}

static void
forget_table(void *accounts)
{
	((Accounts *) accounts)->table = NULL;
}

int64
accounts_get(Accounts *accounts, uint64 key)
{
	Account *account = accounts->table != NULL ? hash_search(accounts->table, &key, HASH_FIND, NULL) : NULL;

	return account != NULL ? account->amount : 0;
}

void
accounts_set(Accounts *accounts, uint64 key, int64 amount)
{
	if (accounts->table == NULL && amount != 0)
	{
		HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Account), .hcxt = accounts->context};

		accounts->table = hash_create("vector filter accounts", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		accounts->on_reset = (MemoryContextCallback){.func = forget_table, .arg = accounts};
		MemoryContextRegisterResetCallback(accounts->context, &accounts->on_reset);
	}
	if (amount != 0)
		((Account *) hash_search(accounts->table, &key, HASH_ENTER, NULL))->amount = amount;
	else if (accounts->table != NULL)
		hash_search(accounts->table, &key, HASH_REMOVE, NULL);
}
