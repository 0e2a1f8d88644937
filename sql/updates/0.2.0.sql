-- From 0.2.0 to the present version: how the tables and their rows change.
-- make puts this between setup/update.sql and the current code, so the functions are still those of 0.2.0.

\ir 0.2.0/copies.sql
\ir 0.2.0/catching_up.sql
\ir 0.2.0/access.sql
\ir 0.2.0/labels.sql
\ir 0.2.0/tasks.sql
\ir 0.2.0/poll.sql
\ir 0.2.0/tokens.sql
\ir 0.2.0/portal.sql
\ir 0.2.0/sources.sql
\ir 0.2.0/contacts.sql
\ir 0.2.0/idempotency.sql
\ir 0.2.0/retention.sql
\ir 0.2.0/counts.sql
\ir 0.2.0/credentials.sql
\ir 0.2.0/rejects.sql
