-- What the workloads need besides pgbench's tables.
CREATE EXTENSION dblink;

-- 1 MB in all.
CREATE TABLE wide (id int PRIMARY KEY, filler text);
INSERT INTO wide SELECT n, repeat('x', 1000) FROM generate_series(1, 1000) n;

CREATE TABLE events (id bigserial PRIMARY KEY, account int);

CREATE FUNCTION balance_of(account int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT abalance FROM pgbench_accounts WHERE aid = account);
END $$;

SELECT format('CREATE SCHEMA tenant_%s', n) FROM generate_series(0, 49) n \gexec
ANALYZE;
