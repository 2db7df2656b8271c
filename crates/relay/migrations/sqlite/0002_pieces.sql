ALTER TABLE invites ADD contents     TEXT    NOT NULL DEFAULT ''; -- the digest of the rules that the latest piece leads to
ALTER TABLE invites ADD base         INTEGER NOT NULL DEFAULT 0;  -- a reader that is not past this revision needs `rules`
ALTER TABLE invites ADD broken       INTEGER NOT NULL DEFAULT 0;  -- the latest update that did not fit, until `rules` mend it
ALTER TABLE invites ADD update_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE invites ADD rival        TEXT    NOT NULL DEFAULT ''; -- JSON: a device's changes that the rules lack
UPDATE invites SET base = revision;

ALTER TABLE devices ADD log_version TEXT NOT NULL DEFAULT '';

-- Sealed bytes that are kept in order: an invite's updates, a device's copy of the logs, and the parts of a large frame.
CREATE TABLE pieces (
    person TEXT NOT NULL,
    name   TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    body   BLOB NOT NULL,
    PRIMARY KEY (person, name, seq)
) STRICT;
