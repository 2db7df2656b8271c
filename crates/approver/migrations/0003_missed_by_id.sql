-- Which calls are the same is worked out from each request at every start, so no digest is stored.
CREATE TABLE missed_by_id (
    id         TEXT PRIMARY KEY,
    sender     TEXT NOT NULL,
    at         INTEGER NOT NULL,
    until      INTEGER NOT NULL,
    is_allowed INTEGER NOT NULL,
    request    TEXT NOT NULL
) STRICT;

INSERT OR REPLACE INTO missed_by_id SELECT id, sender, at, until, is_allowed, request FROM missed ORDER BY is_allowed;
DROP TABLE missed;
ALTER TABLE missed_by_id RENAME TO missed;
