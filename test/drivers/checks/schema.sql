-- What every check finds in its database.
CREATE TABLE items (id serial PRIMARY KEY, owner int NOT NULL, label text NOT NULL UNIQUE);
CREATE TABLE events (id serial);

CREATE TABLE shapes (id int);
INSERT INTO shapes VALUES (1);

-- A schema for each client, in which the same query has a different answer.
DO $$ BEGIN
    FOR me IN 0..5 LOOP
        EXECUTE format('CREATE SCHEMA home%s CREATE VIEW whose AS SELECT %1$s AS owner', me);
    END LOOP;
END $$;

-- Read and then written, so that an update is lost unless a lock excludes the others.
CREATE TABLE counter AS SELECT 0 AS n;

CREATE TYPE mood AS ENUM ('calm', 'cross');

CREATE VIEW sleepers AS SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep';
