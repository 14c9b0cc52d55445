-- The data that the load programs read, and the requests that they send. Loading it again starts afresh.
SET client_min_messages = warning;
DROP TABLE IF EXISTS customers, orders, notes, requests CASCADE;

CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
INSERT INTO customers SELECT n, 'customer ' || n FROM generate_series(0, 999) n;

CREATE TABLE orders (
    id int PRIMARY KEY,
    customer_id int NOT NULL REFERENCES customers,
    cents int NOT NULL,
    placed date NOT NULL
);
INSERT INTO orders SELECT n, n / 5, n * 3, date '2020-01-01' + n FROM generate_series(0, 4999) n;
CREATE INDEX ON orders (customer_id);

CREATE VIEW receipts AS SELECT o.id, c.name, o.cents FROM orders o JOIN customers c ON c.id = o.customer_id;

CREATE TABLE notes (id int, tenant int, body text NOT NULL, PRIMARY KEY (id, tenant));
INSERT INTO notes SELECT n, t, t || '/' || n FROM generate_series(0, 999) n, generate_series(0, 3) t;
-- FORCE binds the owner too. A superuser still sees every tenant's rows, so gets wrong answers.
ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_notes ON notes USING (tenant = current_setting('app.tenant')::int);

-- In `sql`, ? is an integer parameter and @ is a text that differs for each request. `answer` is all the
-- values returned, row after row, joined by commas. It is worked out without reading the tables.
CREATE TABLE requests AS
SELECT tenant, kind, sql, args, answer, row_number() OVER (ORDER BY md5(kind || n)) AS position
FROM generate_series(0, 3) tenant,
    generate_series(tenant, 999, 4) n,
    LATERAL (SELECT array(SELECT generate_series(n, n + n / 4 % 20))) list (ids),
    LATERAL (VALUES
        ('key', 'SELECT id, name FROM customers WHERE id = ?', ARRAY[n], n || ',customer ' || n),
        ('join',
            'SELECT o.cents, c.name FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.id = ?',
            ARRAY[n], n * 3 || ',customer ' || n / 5),
        ('aggregate', 'SELECT count(*), sum(cents), max(cents) FROM orders WHERE customer_id = ?',
            ARRAY[n], concat_ws(',', 5, n * 75 + 30, n * 15 + 12)),
        ('cast',
            'SELECT (cents / 100.0)::numeric(10, 2)::text AS price, CAST(placed AS varchar) AS day '
            'FROM orders WHERE id = ?::int',
            ARRAY[n], round(n * 0.03, 2) || ',' || to_char(date '2020-01-01' + n, 'YYYY-MM-DD')),
        ('in',
            'SELECT cents FROM orders WHERE id IN (?' || repeat(', ?', cardinality(ids) - 1) || ') ORDER BY id',
            ids, (SELECT string_agg((id * 3)::text, ',' ORDER BY id) FROM unnest(ids) id)),
        ('comment', 'SELECT name FROM customers WHERE id = ? /*action=''show'',traceparent=''@''*/',
            ARRAY[n], 'customer ' || n),
        ('view', 'SELECT name, cents FROM receipts WHERE id = ?', ARRAY[n], 'customer ' || n / 5 || ',' || n * 3),
        ('policy', 'SELECT body FROM notes WHERE id = ?', ARRAY[n], tenant || '/' || n)
    ) request (kind, sql, args, answer);

GRANT SELECT ON customers, orders, receipts, notes, requests TO PUBLIC;
ANALYZE customers, orders, notes, requests;
