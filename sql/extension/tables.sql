-- Tables, indexes and types.  An update changes them by a delta in sql/updates.

\ir core/tables.sql
\ir access/tables.sql
\ir audit/tables.sql
\ir tasks/tables.sql
\ir retention/tables.sql
\ir events/tables.sql
\ir delivery/tables.sql
\ir tenants/tables.sql
\ir endpoints/tables.sql
\ir catalogue/tables.sql
\ir log/tables.sql
\ir counts/tables.sql
\ir health/tables.sql
\ir metrics/tables.sql
\ir mail/tables.sql
\ir reports/tables.sql
\ir alerts/tables.sql
\ir schedules/tables.sql
\ir features/tables.sql
\ir workflows/tables.sql
\ir relay/tables.sql
\ir portal/tables.sql
\ir inbox/tables.sql
