-- Functions and views, which an update replaces whole.  A view or an SQL body follows what it uses.

\ir core/identity.sql
\ir core/hooks.sql
\ir events/kinds.sql
\ir metrics/families.sql
\ir core/caller.sql
\ir core/input.sql
\ir core/chat_urls.sql
\ir core/text.sql
\ir core/customers.sql
\ir core/shared_memory.sql

\ir access/arguments.sql
\ir access/levels.sql
\ir access/manager.sql
\ir access/guard.sql
\ir access/provider.sql
\ir access/scope.sql
\ir access/grants.sql

\ir audit/audit.sql

\ir secrets/sealing.sql
\ir secrets/rotation.sql
\ir endpoints/templates.sql

\ir tasks/tasks.sql
\ir tasks/callbacks.sql

\ir retention/period.sql
\ir retention/retention.sql

\ir tenants/erasure.sql

\ir events/events.sql
\ir events/erasure.sql

\ir delivery/queue.sql
\ir delivery/pending.sql
\ir delivery/backlog.sql
\ir delivery/missed.sql
\ir delivery/worker.sql
\ir delivery/recovered.sql
\ir delivery/events.sql
\ir delivery/doctor.sql

\ir tenants/settings.sql

\ir send/filters.sql

\ir endpoints/signing.sql
\ir endpoints/find.sql
\ir endpoints/circuit.sql
\ir endpoints/url.sql
\ir endpoints/options.sql
\ir endpoints/defaults.sql
\ir endpoints/schemes.sql
\ir endpoints/headers.sql
\ir endpoints/formats.sql
\ir endpoints/oauth2.sql
\ir endpoints/tls.sql
\ir endpoints/lifecycle.sql
\ir endpoints/stopping.sql
\ir endpoints/secret.sql
\ir endpoints/view.sql
\ir endpoints/stale_filters.sql

\ir send/send.sql
\ir send/trigger.sql

\ir poll/poll.sql

\ir catalogue/catalogue.sql
\ir catalogue/openapi.sql

\ir counts/sources.sql
\ir counts/counting.sql
\ir counts/reading.sql
\ir counts/usage.sql

\ir log/scoped.sql
\ir log/views.sql
\ir log/search.sql
\ir log/log.sql
\ir log/recovery.sql
\ir log/backlog.sql
\ir log/catch_up.sql
\ir log/retract.sql
\ir log/replay.sql
\ir log/retention.sql
\ir log/erasure.sql

\ir copies/copies.sql

\ir health/health.sql
\ir health/doctor.sql
\ir health/server.sql

\ir metrics/delivery.sql
\ir metrics/metrics.sql

\ir mail/mail.sql
\ir mail/erasure.sql

\ir reports/figures.sql
\ir reports/rendering.sql
\ir reports/sending.sql
\ir reports/erasure.sql

\ir alerts/notifiers.sql
\ir alerts/text.sql
\ir alerts/slack.sql
\ir alerts/routing.sql
\ir alerts/failure_rate.sql
\ir alerts/contacts_mail.sql
\ir alerts/contacts.sql
\ir alerts/erasure.sql

\ir schedules/jobs.sql
\ir schedules/ticks.sql
\ir schedules/requests.sql
\ir schedules/maintenance.sql
\ir schedules/status.sql
\ir schedules/erasure.sql

\ir features/features.sql

\ir workflows/views.sql
\ir workflows/define.sql
\ir workflows/documents.sql
\ir workflows/actions.sql
\ir workflows/calls.sql
\ir workflows/engine.sql
\ir workflows/runs.sql
\ir workflows/retention.sql
\ir workflows/erasure.sql

\ir relay/relays.sql
\ir relay/rejects.sql
\ir relay/worker.sql
\ir relay/health.sql

\ir portal/code.sql

\ir inbox/providers.sql
\ir inbox/rejections.sql
\ir inbox/forwarding.sql
\ir inbox/sources.sql
\ir inbox/receive.sql
\ir inbox/handlers.sql
\ir inbox/inbox.sql

\ir health/stale.sql
\ir setup/hide_chat_urls.sql
