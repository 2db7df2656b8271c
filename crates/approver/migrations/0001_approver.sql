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

-- Requests that ran out of time, whole, for as long as they can be allowed on retry.
CREATE TABLE missed (
    call       TEXT PRIMARY KEY, -- the digest that a retry must have
    id         TEXT NOT NULL,
    sender     TEXT NOT NULL,
    at         INTEGER NOT NULL,
    until      INTEGER NOT NULL,
    is_allowed INTEGER NOT NULL,
    request    TEXT NOT NULL
) STRICT;

CREATE TABLE history (
    position  INTEGER PRIMARY KEY, -- the time in milliseconds × 1024, plus its turn in that millisecond
    id        TEXT NOT NULL UNIQUE,
    link      INTEGER NOT NULL,    -- the latest that vouches for it
    confirmed INTEGER NOT NULL,    -- 1 once the gate itself has reported the outcome
    gap_of    TEXT,                -- the sandbox, if this is a gap
    body      TEXT NOT NULL
) STRICT;
CREATE INDEX history_gaps ON history (gap_of) WHERE gap_of IS NOT NULL;

-- One link for each write to history, in the order of writing.
CREATE TABLE history_chain (
    link     INTEGER PRIMARY KEY,
    position INTEGER NOT NULL,
    stored   INTEGER NOT NULL,
    entry    BLOB NOT NULL,
    replaces BLOB,
    hash     BLOB NOT NULL
) STRICT;

-- One row: both ends of the chain, signed by this device.
CREATE TABLE history_seal (
    one    INTEGER PRIMARY KEY CHECK (one = 1),
    signed BLOB NOT NULL
) STRICT;

-- How many of each sandbox's events are accounted for.
CREATE TABLE history_received (
    sandbox TEXT PRIMARY KEY,
    events  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The rest is worked out from history, so that no question has to read all of it.
CREATE VIRTUAL TABLE history_terms USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = "ascii tokenchars '_'"
);

CREATE TABLE history_values (
    facet   TEXT NOT NULL,
    value   TEXT NOT NULL,
    entries INTEGER NOT NULL,
    last    INTEGER NOT NULL,
    PRIMARY KEY (facet, value)
) STRICT, WITHOUT ROWID;
CREATE INDEX history_values_by_use ON history_values (facet, last);
CREATE INDEX history_values_unused ON history_values (entries) WHERE entries <= 0;

-- By quarter of an hour, since every time zone's day begins at one.
CREATE TABLE history_counts (
    start   INTEGER PRIMARY KEY,
    allowed INTEGER NOT NULL,
    asked   INTEGER NOT NULL,
    denied  INTEGER NOT NULL
) STRICT;

CREATE TABLE rule_use (
    rule   TEXT PRIMARY KEY,
    last   INTEGER NOT NULL,
    calls  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
