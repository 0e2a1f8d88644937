-- The portal: a page and a JSON API, for customers and operators, that the application serves through vector_portal.

\ir tokens.sql
\ir settings.sql
\ir errors.sql
\ir request.sql
\ir limits.sql
\ir allowance.sql

\ir account.sql
\ir endpoints.sql
\ir labels.sql
\ir messages.sql
\ir preview.sql
\ir operator.sql
\ir operator_actions.sql
\ir poll.sql

\ir routes.sql
\ir fields.sql
\ir openapi.sql
\ir page.sql
\ir admission.sql
\ir call.sql
\ir dispatch.sql
