-- Slack takes one message a second for each URL, however many notifiers share it.

CREATE FUNCTION vector_internal.slack_channel(url text) RETURNS bytea LANGUAGE sql STABLE STRICT
    RETURN sha256(convert_to(url, 'UTF8'));

-- Books the channel's next turn, and returns the wait for it.  Rows are only added, so that the alerts worker never
-- waits for a user's vector_notifier_test.  A turn is a little over a second, since requests start a little late.
CREATE FUNCTION vector_internal.take_slack_turn(notifier vector_internal.notifiers) RETURNS interval
    LANGUAGE plpgsql @by_index@ SET enable_sort = off AS $$
DECLARE
    turn constant timestamptz := greatest(clock_timestamp(), interval '1.05 seconds' + (
        SELECT t.at FROM vector_internal.slack_turns t WHERE t.channel = notifier.channel ORDER BY t.at DESC LIMIT 1));
BEGIN
    INSERT INTO vector_internal.slack_turns (notifier_id, channel, at) VALUES (notifier.id, notifier.channel, turn);
    RETURN greatest(turn - clock_timestamp(), '0');
END $$;

CREATE FUNCTION vector_internal.send_to_slack(notifier vector_internal.notifiers, alert jsonb) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    sent constant uuid := vector_internal.send_to(notifier.id, vector_internal.kind('alert'),
                                                  'vector.alert.' || (alert ->> 'kind'),
                                                  vector_internal.slack_message(alert)::json, alert ->> 'tenant');
    wait constant interval := vector_internal.take_slack_turn(notifier);
BEGIN
    UPDATE vector_internal.queue q SET due_at = clock_timestamp() + wait WHERE q.message_id = sent AND wait > '0';
END $$;

CREATE FUNCTION vector_internal.expire_slack_turns(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.slack_turns WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.slack_turns t WHERE t.at < now() - interval '1 minute'
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_slack_turns');
