-- One row: this device.
CREATE TABLE device (
    id          TEXT PRIMARY KEY,
    person      TEXT NOT NULL,
    key_place   TEXT NOT NULL, -- 'keyring' or 'file'
    local_token TEXT NOT NULL  -- keeps the own relay's port from one start to the next
) STRICT;

-- The signed logs, from which rules, invites, devices and settings are folded.
CREATE TABLE log (
    device TEXT NOT NULL,
    idx    INTEGER NOT NULL,
    entry  BLOB NOT NULL,
    PRIMARY KEY (device, idx)
) STRICT;

CREATE TABLE relay_secrets (
    relay  TEXT PRIMARY KEY,
    sealed BLOB NOT NULL -- to this device's key
) STRICT;

CREATE TABLE inbox (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    sender   TEXT NOT NULL,
    deadline INTEGER NOT NULL,
    request  TEXT NOT NULL
) STRICT;

-- Answers whose gate has not yet sent its receipt.
CREATE TABLE answers (
    id       TEXT PRIMARY KEY,
    sender   TEXT NOT NULL,
    deadline INTEGER NOT NULL,
    decision TEXT NOT NULL
) STRICT;

CREATE TABLE history (
    seq       INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    at        INTEGER NOT NULL,
    invite    TEXT,
    sandbox   TEXT,
    confirmed INTEGER NOT NULL, -- 1 once the gate itself has reported the outcome
    record    TEXT NOT NULL
) STRICT;
