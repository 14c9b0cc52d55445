-- Run with -v me=NUMBER. test_drivers.py has the expected output.
\set home home :me
SET search_path = :home, public;
\encoding LATIN1
PREPARE plus (int) AS SELECT owner + $1 FROM whose;
EXECUTE plus (100);

\set ON_ERROR_ROLLBACK on
BEGIN;
INSERT INTO items (owner, label) VALUES (:me, :'home');
INSERT INTO items VALUES (0, :me, :'home');
\echo :SQLSTATE
COMMIT;
SELECT id = lastval() FROM items WHERE owner = :me;

CREATE TEMP TABLE staging (n int);
COPY staging FROM STDIN;
1
2
\.
\copy staging TO STDOUT
DROP TABLE staging;

\set FETCH_COUNT 2
SELECT owner FROM whose, generate_series(1, 3);
\unset FETCH_COUNT
SELECT owner FROM whose \gdesc
\d whose
SHOW client_encoding;
EXECUTE plus (200);

\connect
EXECUTE plus (300);
\echo :SQLSTATE
