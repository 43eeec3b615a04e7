-- Reads the live record, or else writes ours. A repeat therefore takes no lock and writes nothing.
-- No row comes back if another claim committed after this statement took its snapshot.
WITH live AS (
    SELECT fingerprint, owner, outcome, lease_until > statement_timestamp()
    FROM surefoot_dedupe_keys
    WHERE id = $1 AND expires_at > statement_timestamp()
), ours AS (
    INSERT INTO surefoot_dedupe_keys AS old (id, fingerprint, owner, lease_until, expires_at)
    SELECT $1, $2, $3, statement_timestamp() + $4, statement_timestamp() + $4 + $5
    WHERE NOT EXISTS (SELECT FROM live)
    ON CONFLICT (id) DO UPDATE
    SET fingerprint = excluded.fingerprint, owner = excluded.owner, outcome = NULL,
        lease_until = excluded.lease_until, expires_at = excluded.expires_at
    WHERE old.expires_at <= statement_timestamp()
    RETURNING fingerprint, owner, outcome, true
)
SELECT * FROM live UNION ALL SELECT * FROM ours
