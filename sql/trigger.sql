\set SHOW_CONTEXT never
\pset null '(null)'
BEGIN;
\set ON_ERROR_ROLLBACK on

CREATE TABLE orders (id int, gone int, account_id int, password text, "Notes" text, total numeric);
ALTER TABLE orders DROP COLUMN gone;
CREATE TRIGGER webhooks AFTER INSERT OR UPDATE OR DELETE ON orders FOR EACH ROW
    EXECUTE FUNCTION vector_trigger('event=order', ' Tenant = ACCOUNT_ID', 'include=*', 'exclude=password, Notes');
INSERT INTO orders VALUES (1, 7, 'hush', 'hush', 12345678901234567890.10), (2, NULL, 'hush', 'hush', 0);
UPDATE orders SET account_id = 8 WHERE id = 1;
DELETE FROM orders WHERE id = 1;

-- The default event is the table's name, not its partition's
CREATE TABLE visits (day int) PARTITION BY LIST (day);
CREATE TABLE visits_1 PARTITION OF visits FOR VALUES IN (1);
CREATE TRIGGER webhooks AFTER INSERT ON visits FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=day');
INSERT INTO visits VALUES (1);

SELECT event_type, tenant, payload FROM vector_messages ORDER BY id;

-- Mistakes
CREATE OR REPLACE TRIGGER webhooks AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger('exclude=password');
INSERT INTO orders VALUES (3);
CREATE OR REPLACE TRIGGER webhooks AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger('exclude=pasword');
INSERT INTO orders VALUES (3);
CREATE OR REPLACE TRIGGER webhooks AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger('order');
INSERT INTO orders VALUES (3);
CREATE OR REPLACE TRIGGER webhooks BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger();
INSERT INTO orders VALUES (3);
ROLLBACK;
