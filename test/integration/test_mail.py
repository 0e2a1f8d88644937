"""Mail through a real SMTP server."""

from pathlib import Path

import pytest
from known_history import History
from smtp_server import SmtpServer

from harness import Authority, make_directory, run, wait_until

pytest_plugins = ["smtp_server"]

STATE = "SELECT status, last_error FROM vector_mail"
REPORTS = "SELECT tenant, status FROM vector_send_tenant_reports(include_idle => true)"


def send(db, to="ops@acme.test", tenant="acme", title=None):
    History(db).endpoint(tenant)
    db.sql("SELECT vector_tenant_contact(%s, %s)", tenant, [to])
    assert db.rows("SELECT status FROM vector_send_tenant_reports(include_idle => true, title => %s) WHERE tenant = %s",
                   title, tenant) == [("queued",)]


def first_error(db):
    return wait_until(lambda: db.row(STATE).last_error)


def retry_now(db):
    db.sql("UPDATE vector_internal.tasks SET due_at = now(); SELECT vector_internal.wake_side_worker('mail')")


def test_a_report_arrives_once(db, smtp):
    db.cluster.set(vector_smtp_url=f" {smtp.url.upper()} ")
    History(db).endpoint("no-contact")
    send(db, ' "Doe, Ann" <ann@acme.test>; mailto:bob@acme.test, ANN@acme.test,\n')
    [mail] = smtp.wait_for(1)

    assert (mail.sender, mail.recipients) == ("hooks@acme.test", ["ann@acme.test", "bob@acme.test"])
    assert "." in mail.greeting
    assert mail.message["From"] == "Acme Hooks <hooks@acme.test>"
    assert mail.message["To"] == "ann@acme.test, bob@acme.test"
    assert mail.message["Subject"].startswith("Webhook report for acme: ")
    assert mail.message["Message-ID"] == f"<{db.value('SELECT id FROM vector_mail')}@acme.test>"
    assert mail.message["Date"].datetime == db.value("SELECT date_trunc('second', created_at) FROM vector_mail")
    expected = db.row("SELECT * FROM vector_render_report(vector_tenant_report('acme'))")
    assert (mail.body("plain").replace("\r\n", "\n"), mail.body("html")) == (expected.text, expected.html)

    db.wait_for(STATE, ("sent", None))
    assert db.rows(REPORTS) == [("acme", "skipped"), ("no-contact", "skipped")]
    assert db.value("SELECT count(*) FROM vector_internal.tasks") == 0


@pytest.mark.parametrize("encoding, name", [("UTF8", "Zoë 日本語😀" * 5), ("LATIN1", "Zoë"),
                                            ("SQL_ASCII", "Zoë 日本語😀" * 2)], ids=["utf8", "latin1", "bytes"])
def test_headers_hold_any_text(cluster, smtp, encoding, name):
    db = cluster.create_database(encoding=encoding)
    cluster.set(vector_mail_from='"Acme, Inc." <hooks@acme.test>')
    send(db, tenant=f"{name}\r\nBcc: x@evil.test\r\n.\r\n", title="=?UTF-8?B?eA==?=")
    [mail] = smtp.wait_for(1)

    assert mail.message["Subject"].startswith(f"=?UTF-8?B?eA==?= for {name} Bcc: x@evil.test . : ")
    assert mail.message["From"].addresses[0].display_name == "Acme, Inc."
    assert mail.message["Bcc"] is None and not any(part.defects for part in mail.message.walk())
    assert name in mail.body("plain") and name in mail.body("html")
    assert all(len(line) <= 76 and line.isascii() and b"\n" not in line for line in mail.raw.split(b"\r\n"))


def test_an_address_that_smtp_cannot_carry_is_refused_at_once(db):
    longest = f"{'a' * 64}@{'b' * 63}.{'c' * 63}.{'d' * 61}"
    for address in ("ann..lee@acme.test", ".ann@acme.test", "ann.@acme.test", "ann@acme..test", "ann@acme-.test",
                    "ann@mx.-acme.test", longest + "d"):
        assert "invalid email address" in str(db.error("SELECT vector_tenant_contact('a', %s)", [address]))
    for address in ("ann.-lee-.o'neil+x@mx-1.acme.test", "root@localhost", "ann@xn--bcher-kva.test", longest):
        assert db.value("SELECT vector_internal.clean_recipients(%s)", [address]) == [address]


@pytest.mark.parametrize("mode", ["starttls", "tls"])
def test_tls_and_login(db, new_smtp, authority, mode):
    server = new_smtp(**{mode: authority.server_context()}, login=("ann", "p@ss:word"))
    db.cluster.set(vector_smtp_user="ann", vector_smtp_password="wrong")
    send(db)
    assert "535" in first_error(db) and db.row(STATE).status == "pending"

    db.cluster.set(vector_smtp_password="p@ss:word")
    retry_now(db)
    assert server.wait_for(1)[0].encrypted
    db.wait_for(STATE, ("sent", None))


@pytest.mark.parametrize("where", ["settings", "url"])
def test_credentials_never_go_out_in_clear(db, new_smtp, where):
    # Of the loopback addresses, only 127.0.0.1 and ::1 count as this machine.
    server = new_smtp(host="127.0.0.2", login=("ann", "hunter2"))
    db.cluster.set(**{"vector_smtp_user": "ann", "vector_smtp_password": "hunter2"} if where == "settings"
                   else {"vector_smtp_url": server.url.replace("//", "//ann:hunter2@")})
    send(db)
    assert "STARTTLS" in first_error(db) and server.logins == []


def test_a_strange_certificate_will_do_only_for_a_local_relay_without_login(db, new_smtp):
    server = new_smtp(starttls=Authority().server_context())
    db.cluster.set(vector_smtp_user="ann", vector_smtp_password="hunter2")
    send(db)
    assert "certificate" in first_error(db) and server.logins == []

    db.cluster.set(vector_smtp_user=None)
    retry_now(db)
    server.wait_for(1)


def test_mail_is_retried_across_a_crash(db, smtp):
    smtp.refusals["ops@acme.test"] = "451 try again later"
    send(db)
    assert "451 try again later" in first_error(db)
    db.cluster.crash()
    smtp.refusals.clear()
    db.cluster.start()

    db.wait_for(STATE, ("sent", None))
    assert len(smtp.mails) == 1


def test_a_refused_address_stops_no_other(db, smtp):
    smtp.refusals["gone@acme.test"] = "550 no such user"
    send(db, "gone@acme.test, ops@acme.test", "two")
    send(db, "gone@acme.test", "one")

    db.wait_for("SELECT tenant, status, last_error ~ '550 no such user' FROM vector_mail ORDER BY 1",
                [("one", "failed", True), ("two", "sent", True)])
    assert [mail.recipients for mail in smtp.mails] == [["ops@acme.test"]]
    db.sql("SELECT vector_tenant_contact('one', '{new@acme.test}')")
    assert db.rows(REPORTS) == [("one", "queued"), ("two", "skipped")]


def test_each_recipient_gets_it_once(db, smtp):
    db.cluster.set(vector_smtp_url=f"{smtp.url}/mx.acme.test")
    smtp.refusals.update({"later@acme.test": "552 too many recipients", "gone@acme.test": "550 no such user"})
    smtp.verdict = "452 disk full"
    send(db, "later@acme.test, now@acme.test, gone@acme.test")
    fates = "SELECT status, accepted, refused FROM vector_mail"
    db.wait_for(fates, ("pending", [], ["gone@acme.test"]))

    smtp.verdict = "250 OK"
    retry_now(db)
    db.wait_for(fates, ("pending", ["now@acme.test"], ["gone@acme.test"]))

    smtp.mails.clear()
    smtp.refusals.clear()
    retry_now(db)
    db.wait_for(fates, ("sent", ["now@acme.test", "later@acme.test"], ["gone@acme.test"]))
    assert [(mail.recipients, mail.greeting) for mail in smtp.mails] == [(["later@acme.test"], "mx.acme.test")]
    assert db.row(STATE).last_error == "the server refused gone@acme.test"


@pytest.mark.parametrize("secured", [False, True])
def test_each_reply_is_put_down_to_its_own_command(db, new_smtp, authority, secured):
    smtp = new_smtp(**{"starttls": authority.server_context(), "login": ("ann", "x")} if secured else {})
    if secured:
        db.cluster.set(vector_smtp_user="ann", vector_smtp_password="x")
    smtp.refusals.update({"a@acme.test": "550-no such\r\n550-user\r\n550 here", "c@acme.test": "450-not\r\n450 now"})
    send(db, "a@acme.test, b@acme.test, c@acme.test")
    fates = "SELECT status, accepted, refused FROM vector_mail WHERE tenant = %s"
    db.wait_for(fates, ("pending", ["b@acme.test"], ["a@acme.test"]), "acme")

    smtp.refusals["hooks@acme.test"] = "553 not your domain"
    send(db, "b@acme.test", "other")
    db.wait_for(fates, ("failed", [], ["b@acme.test"]), "other")


def test_a_server_may_take_minutes_after_the_final_dot_but_not_before(new_cluster, installation):
    directory = make_directory("clock")
    run("cc", "-shared", "-fPIC", "-o", directory / "jump.so", Path(__file__).with_name("clock_jump.c"))
    preload = f"{installation.env.get('LD_PRELOAD', '')} {directory}/jump.so".strip()
    with SmtpServer() as smtp:
        cluster = new_cluster(start=False, vector_smtp_url=smtp.url, vector_mail_from="hooks@acme.test")
        db = cluster.start(env={"LD_PRELOAD": preload, "CLOCK_JUMP": f"{directory}/seconds"}).create_database()

        smtp.stalls = True
        send(db)
        wait_until(lambda: smtp.stalled)
        (directory / "seconds").write_bytes(bytes(65))
        assert "within a minute" in first_error(db)

        smtp.stalls, smtp.verdict = False, None
        retry_now(db)
        smtp.wait_for(1)
        (directory / "seconds").write_bytes(bytes(65 + 500))
        # A DROP DATABASE waits for the worker, which so proves that it has looked at the clock since.
        for _ in range(2):
            cluster.create_database(extension=None).drop()
        smtp.verdict = "250 OK"
        db.wait_for("SELECT status, attempts FROM vector_mail", ("sent", 2))
        assert len(smtp.mails) == 1


def test_an_authority_removed_from_ca_file_is_not_trusted_after_a_reload(db, new_smtp):
    authority = Authority()
    server = new_smtp(tls=authority.server_context())
    db.cluster.set(vector_ca_file=authority.ca_file)
    send(db)
    db.wait_for(STATE, ("sent", None))

    authority.ca_file.write_bytes(Authority().ca_file.read_bytes())
    db.cluster.reload()
    send(db, tenant="other")
    db.wait_for("SELECT last_error ~ 'certificate' FROM vector_mail WHERE tenant = 'other'")
    assert len(server.mails) == 1


def test_mail_gives_up_in_the_end(db, smtp):
    smtp.refusals["ops@acme.test"] = "451 try again later"
    send(db)
    first_error(db)
    db.cluster.set(vector_smtp_url=smtp.url.replace("smtp", "http"))
    assert "does not start with smtp://" in str(db.error(REPORTS))

    db.sql("UPDATE vector_internal.tasks SET attempts = 79")
    retry_now(db)
    db.wait_for("SELECT status, attempts, last_error ~ 'smtp_url' FROM vector_mail", ("failed", 80, True))


def test_a_stalled_server_holds_up_neither_deliveries_nor_a_drop_nor_a_shutdown(db, smtp, receiver):
    smtp.stalls = True
    send(db)
    wait_until(lambda: smtp.stalled == 1)
    db.sql("SELECT vector_publish(%s, '{}')", receiver.url("/hook"))
    receiver.wait_for(1)
    assert db.row(STATE) == ("pending", None)

    # Each of these would otherwise wait out the 60 s that the SMTP server has to answer.
    other = db.cluster.create_database(extension=None)
    with db.cluster.admin.connect(options="-c statement_timeout=20s") as admin:
        admin.sql(f"DROP DATABASE {other.name}")
    assert "interrupted" in first_error(db)
    retry_now(db)
    wait_until(lambda: smtp.stalled == 2)
    db.cluster.restart()

    smtp.stalls = False
    retry_now(db)
    db.wait_for(STATE, ("sent", None))


def test_a_stalled_server_does_not_hold_up_a_drop_of_the_mails_own_database(db, smtp):
    smtp.stalls = True
    send(db)
    wait_until(lambda: smtp.stalled)
    db.cluster.admin.sql(f"DROP DATABASE {db.name}")


def test_a_copy_mails_nobody_until_resumed(db, smtp):
    History(db).endpoint("acme")
    db.sql("SELECT vector_tenant_contact('acme', '{ops@acme.test}'), vector_disconnect()")
    copy = db.cluster.create_database(template=db.name)

    row = copy.row("SELECT * FROM vector_send_tenant_reports(include_idle => true)")
    assert row.status == "error" and "vector_resume()" in row.error
    assert copy.rows("TABLE vector_mail") == []
    copy.sql("SELECT vector_resume()")
    assert copy.rows(REPORTS) == [("acme", "queued")]
    smtp.wait_for(1)


def test_a_mail_that_is_locked_holds_up_no_other(db, smtp):
    smtp.verdict = None
    send(db, "ops@acme.test", "acme")
    smtp.wait_for(1)
    with db.connect() as user, user.transaction():
        user.sql("SELECT vector_tenant_erase('acme')")
        smtp.verdict = "250 OK"
        db.sql("SELECT vector_internal.queue_mail('{ops@globex.test}', 'subject', 'text', 'html', 'globex')")
        db.wait_for("SELECT status FROM vector_mail WHERE tenant = 'globex'", "sent")
