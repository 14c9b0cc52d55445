-- Run once on the primary, as postgres. Choose your own passwords.

-- pg_monitor lets it see at once that a replica has followed a promotion.
CREATE ROLE monitor LOGIN PASSWORD 'change-me-monitor' IN ROLE pg_monitor;

CREATE ROLE app LOGIN PASSWORD 'change-me-app';
CREATE DATABASE app OWNER app;
