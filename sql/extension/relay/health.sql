-- Relays in the doctor, the metrics and the alerts.

-- A worker that is gone reports nothing, so silence counts as down too.
CREATE VIEW vector_internal.relay_health AS
    SELECT name, waiting, last_error, restored, coalesce(statement_timestamp() - oldest_waiting_at, '0') AS age,
           last_error IS NULL AND NOT restored
           AND coalesce(last_pull_at, created_at) > statement_timestamp() - interval '1 minute' AS up
    FROM @extschema@.vector_relays;
CALL vector_setup.allow('any reader', 'relay_health');

CREATE FUNCTION vector_internal.examine_relays() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'relay ' || name, up AND age < vector_internal.relay_patience(),
        format('it is fetching, and %s messages wait', coalesce(waiting, 0)),
        CASE WHEN restored AND last_error LIKE 'the outbox serves another%' THEN 'it is held: ' || last_error
             WHEN restored THEN 'it came with a restore or copy, and is held'
             WHEN NOT up THEN 'it is down: ' || coalesce(last_error, 'its worker is not running')
             ELSE format('it is behind: %s messages wait, the oldest for %s', waiting, date_trunc('second', age)) END,
        CASE WHEN restored THEN 'If this database is the one that should fetch, stop the other and run SELECT vector_resume().'
             WHEN last_error IS NOT NULL
                 THEN 'Mend the cause, and it reconnects by itself. Messages wait in the outbox meanwhile.'
             WHEN NOT up THEN 'See the items above, then the server log.'
             ELSE 'Watch vector_relays. If waiting does not fall, this server is too slow or too far away.' END)
    FROM vector_internal.relay_health ORDER BY name;
END;
CALL vector_setup.register('doctor', 'examine_relays');

CALL vector_setup.event_kind('relay.down', 'Webhook relay is down');
CALL vector_setup.event_kind('relay.behind', 'Webhook relay is behind');
CALL vector_setup.event_kind('relay.recovered', 'Webhook relay recovered');
CALL vector_setup.event_kind('relay.rejected', 'Webhook relay rejected a message');

CALL vector_setup.metric('vector_relay_up', 'gauge', '1 while the relay fetches from its outbox.');
CALL vector_setup.metric('vector_relay_waiting', 'gauge', 'Messages in the outbox, as last seen.');
CALL vector_setup.metric('vector_relay_age_seconds', 'gauge', 'How long the oldest of them has waited.');

CREATE FUNCTION vector_internal.relay_samples(labels text) RETURNS SETOF vector_internal.metric_sample LANGUAGE sql
BEGIN ATOMIC
    SELECT s.name, '', '', '', '', s.value, r.name
    FROM vector_internal.relay_health r,
         LATERAL (VALUES ('vector_relay_up', r.up::int::float8), ('vector_relay_waiting', coalesce(r.waiting, 0)),
                         ('vector_relay_age_seconds', date_part('epoch', r.age))) s (name, value);
END;
CALL vector_setup.allow('any reader', 'relay_samples');
CALL vector_setup.register('metrics', 'relay_samples');
