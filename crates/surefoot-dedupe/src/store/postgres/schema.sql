CREATE TABLE surefoot_dedupe_keys (
    id          bytea       PRIMARY KEY,
    fingerprint bytea       NOT NULL,
    owner       bytea       NOT NULL,
    lease_until timestamptz NOT NULL,
    expires_at  timestamptz NOT NULL,
    outcome     bytea
);
CREATE INDEX surefoot_dedupe_keys_expires_at ON surefoot_dedupe_keys (expires_at);

CREATE TABLE surefoot_dedupe_schema (version integer PRIMARY KEY);
INSERT INTO surefoot_dedupe_schema VALUES (1);
