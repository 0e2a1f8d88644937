-- Outgoing mail.  Each has a task for the mail worker, which calls compose_mail, talks to the SMTP
-- server, and calls record_mail.

-- Splits 'Name <address>' or a bare address.  The address is null unless it is valid.
CREATE FUNCTION vector_internal.parse_mailbox(mailbox text, OUT name text, OUT address text)
    LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts text[];
BEGIN
    mailbox := vector_internal.trim_pasted(mailbox);
    parts := regexp_match(mailbox COLLATE "C", '^([^<>]*)<([^<>]*)>$');
    name := nullif(btrim(parts[1], ' "'), '');
    address := substring(btrim(coalesce(parts[2], mailbox)) COLLATE "C" FROM
        '^(?:[Mm]ailto:)?([A-Za-z0-9.!#$%&''*+/=?^_`{|}~-]{1,64}@[A-Za-z0-9](?:[A-Za-z0-9.-]{0,250}[A-Za-z0-9])?)$');
    -- RFC 5321, 4.1.2: no empty part between dots, and no hyphen at the edge of a label.  Its path holds 254 bytes.
    IF address COLLATE "C" ~ '^[.]|[.][.@]|@.*([.]-|-[.])' OR length(address) > 254 THEN
        address := NULL;
    END IF;
END $$;

-- Each element may itself be a list, as copied from a mail program.  Returns the distinct bare addresses.
CREATE FUNCTION vector_internal.clean_recipients(emails text[]) RETURNS text[] LANGUAGE plpgsql STRICT AS $$
DECLARE
    recipients text[] := '{}'::text[];
    mailbox text;
    address text;
BEGIN
    PERFORM vector_internal.check_text('emails', emails::text, 16384);
    FOR mailbox IN
        SELECT vector_internal.trim_pasted(m[1])
        FROM unnest(emails) e, regexp_matches(vector_internal.require('an email address', e) COLLATE "C",
                                              '(?:"[^"]*"|[^,;\n])+', 'g') m
    LOOP
        CONTINUE WHEN mailbox = '';
        address := (vector_internal.parse_mailbox(mailbox)).address;
        IF address IS NULL THEN
            PERFORM vector_internal.refuse(format('invalid email address "%s"', vector_internal.one_line(mailbox, 100)),
                                           'Write it like ops@example.com, in ASCII, with commas between addresses.');
        ELSIF NOT EXISTS (SELECT FROM unnest(recipients) r WHERE lower(r COLLATE "C") = lower(address COLLATE "C")) THEN
            recipients := recipients || address;
        END IF;
    END LOOP;
    PERFORM vector_internal.check_range('the number of email addresses', cardinality(recipients), 1, 50);
    RETURN recipients;
END $$;

-- Why no mail can be sent, or null.
CREATE FUNCTION vector_internal.mail_setup_problem() RETURNS text LANGUAGE sql STABLE
    RETURN CASE WHEN current_setting('vector.smtp_url') = '' THEN 'vector.smtp_url is not set'
                WHEN current_setting('vector.smtp_url') COLLATE "C" !~* '^smtps?://'
                THEN 'vector.smtp_url does not start with smtp:// or smtps://'
                WHEN current_setting('vector.mail_from') = '' THEN 'vector.mail_from is not set'
                WHEN (vector_internal.parse_mailbox(current_setting('vector.mail_from'))).address IS NULL
                THEN format('vector.mail_from "%s" is not an email address', current_setting('vector.mail_from')) END;

CREATE FUNCTION vector_internal.require_mail_setup() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.refuse(
        'cannot send mail: ' || problem,
        'Set vector.smtp_url (like smtp://mail.example.com:587) and vector.mail_from, and reload the configuration.',
        'object_not_in_prerequisite_state')
    FROM vector_internal.mail_setup_problem() problem WHERE problem IS NOT NULL;
END $$;

-- Returns the id of the mail, which is also the subject of its task.
CREATE FUNCTION vector_internal.queue_mail(recipients text[], subject text, text text, html text,
                                           tenant text DEFAULT NULL, notifier_id uuid DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql AS $$
DECLARE
    mail_id constant uuid := vector_internal.new_id();
BEGIN
    INSERT INTO vector_internal.mail (id, tenant, notifier_id, recipients, subject, text, html)
    VALUES (mail_id, tenant, notifier_id, recipients, subject, text, html);
    PERFORM vector_internal.add_task('mail', 'mail', mail_id, tenant => tenant);
    RETURN mail_id;
END $$;

CREATE FUNCTION vector_internal.mime_base64(value text) RETURNS text LANGUAGE sql STABLE
    RETURN replace(rtrim(encode(convert_to(value, 'UTF8'), 'base64'), E'\n'), E'\n', E'\r\n');

-- A header's text as RFC 2047 encoded words, each of whole characters and short enough for its line.
CREATE FUNCTION vector_internal.mime_words(value text) RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT string_agg('=?UTF-8?B?' || vector_internal.mime_base64(piece[1]) || '?=', E'\r\n ' ORDER BY n)
            FROM regexp_matches(vector_internal.one_line(value, 250) COLLATE "C",
                                CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN '.{1,36}[\x80-\xbf]{0,3}'
                                                           ELSE '[ -~]{10,39}|.{1,9}' END, 'g')
                 WITH ORDINALITY p (piece, n));

CREATE FUNCTION vector_internal.mime_message(mail vector_internal.mail, sender_name text, sender text) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(E'\r\n',
        'Date: ' || to_char(vector_internal.id_time(mail.id) AT TIME ZONE 'UTC', 'Dy, DD Mon YYYY HH24:MI:SS +0000'),
        'From: ' || CASE WHEN sender_name IS NULL THEN sender
                         WHEN sender_name COLLATE "C" ~ '^[] !#-[^-~]{1,60}$'
                             THEN format('"%s" <%s>', sender_name, sender)
                         ELSE format(E'%s\r\n <%s>', vector_internal.mime_words(sender_name), sender) END,
        'To: ' || array_to_string(mail.recipients, E',\r\n '),
        'Subject: ' || CASE WHEN mail.subject COLLATE "C" ~ '^[ -~]{0,250}$' AND strpos(mail.subject, '=?') = 0
                            THEN mail.subject ELSE vector_internal.mime_words(mail.subject) END,
        format('Message-ID: <%s@%s>', mail.id, split_part(sender, '@', 2)),
        'Auto-Submitted: auto-generated',
        'MIME-Version: 1.0',
        'Content-Type: multipart/alternative; boundary="=_part"',
        '',
        '--=_part', 'Content-Type: text/plain; charset=utf-8', 'Content-Transfer-Encoding: base64', '',
        vector_internal.mime_base64(replace(mail.text, E'\n', E'\r\n')),
        '--=_part', 'Content-Type: text/html; charset=utf-8', 'Content-Transfer-Encoding: base64', '',
        vector_internal.mime_base64(mail.html),
        '--=_part--', '');

-- The recipients that have neither got the mail nor been refused for good.
CREATE FUNCTION vector_internal.open_recipients(mail vector_internal.mail) RETURNS text[] LANGUAGE sql IMMUTABLE
    RETURN ARRAY(SELECT r FROM unnest(mail.recipients) r
                 WHERE r <> ALL (coalesce(mail.accepted || mail.refused, '{}')));

-- Adds the outcome of an attempt.  With the waits of claim_task, 80 attempts take about three days.
CREATE FUNCTION vector_internal.record_mail(task_id uuid, accepted text[], refused text[], error text) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    task vector_internal.tasks;
    mail vector_internal.mail;
BEGIN
    -- Whoever has locked them is deleting them, and other mail must not wait for that transaction.
    SELECT * INTO task FROM vector_internal.tasks t WHERE t.id = task_id FOR UPDATE SKIP LOCKED;
    SELECT * INTO mail FROM vector_internal.mail m WHERE m.id = task.subject FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    mail.accepted := mail.accepted || accepted;
    mail.refused := mail.refused || refused;
    mail.last_error := coalesce(error, 'the server refused ' || nullif(array_to_string(mail.refused, ', '), ''));

    IF vector_internal.open_recipients(mail) <> '{}' AND task.attempts < 80 THEN
        UPDATE vector_internal.tasks t SET last_error = error WHERE t.id = task_id;
    ELSE
        DELETE FROM vector_internal.tasks t WHERE t.id = task_id;
        mail.status := CASE WHEN mail.accepted = '{}' THEN 'failed' ELSE 'sent' END;
        mail.text := NULL;
        mail.html := NULL;
    END IF;

    UPDATE vector_internal.mail m
    SET status = mail.status, attempts = task.attempts, last_attempt_at = clock_timestamp(),
        last_error = mail.last_error, text = mail.text, html = mail.html, accepted = mail.accepted,
        refused = mail.refused
    WHERE m.id = task.subject;
    IF FOUND AND mail.status = 'failed' THEN
        RAISE WARNING 'gave up sending mail %: %', task.subject, error USING HINT = 'See the view vector_mail.';
    END IF;
END $$;

-- Returns null, having recorded why, if the mail cannot go now.
CREATE FUNCTION vector_internal.compose_mail(task_id uuid) RETURNS vector_internal.smtp_envelope
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    problem constant text := vector_internal.mail_setup_problem();
    sender constant record := vector_internal.parse_mailbox(current_setting('vector.mail_from'));
    mail_id uuid;
    mail vector_internal.mail;
BEGIN
    SELECT t.subject INTO mail_id FROM vector_internal.tasks t WHERE t.id = task_id FOR UPDATE SKIP LOCKED;
    SELECT * INTO mail FROM vector_internal.mail m WHERE m.id = mail_id AND m.status = 'pending' FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM vector_internal.mail m WHERE m.id = mail_id AND m.status = 'pending') THEN
        PERFORM vector_internal.put_off_task(task_id);
    ELSIF mail.id IS NULL THEN
        DELETE FROM vector_internal.tasks t WHERE t.id = task_id AND mail_id IS NOT NULL;
    ELSIF problem IS NOT NULL THEN
        PERFORM vector_internal.record_mail(task_id, '{}', '{}', problem);
    ELSE
        RETURN (sender.address, vector_internal.open_recipients(mail),
                vector_internal.mime_message(mail, sender.name, sender.address));
    END IF;
    RETURN NULL;
EXCEPTION WHEN data_exception THEN
    -- Text that has no UTF-8 form.
    PERFORM vector_internal.record_mail(task_id, '{}', vector_internal.open_recipients(mail), SQLERRM);
    RETURN NULL;
END $$;

CREATE VIEW @extschema@.vector_mail WITH (security_barrier) AS
    SELECT id, tenant, notifier_id, recipients, subject, status, attempts, last_attempt_at, last_error,
           vector_internal.id_time(id) AS created_at, accepted, refused
    FROM vector_internal.mail
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_mail', 'any reader', 'reports and alerts sent by SMTP: pending, sent or failed');

CREATE FUNCTION vector_internal.expire_mail(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'mail');
BEGIN
    DELETE FROM vector_internal.mail WHERE ctid = ANY (ARRAY(
        SELECT m.ctid FROM vector_internal.mail m
        WHERE m.id > s.position AND m.id <= last_id AND m.status <> 'pending' FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_mail');
