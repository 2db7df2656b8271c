-- One row. Times everywhere are milliseconds by the database's clock.
CREATE TABLE relay (
    id         INTEGER PRIMARY KEY,
    ticket_key BLOB NOT NULL
) STRICT;

-- Every write for a person locks their row first, so their mail commits in the order of its numbers.
CREATE TABLE people (
    person   TEXT PRIMARY KEY,
    epoch    INTEGER NOT NULL, -- rises with each change to their devices and invites
    last_seq INTEGER NOT NULL, -- never reused, so an old acknowledgement removes nothing new
    usage    TEXT NOT NULL     -- JSON: the count and the bytes of each account
) STRICT;

CREATE TABLE devices (
    person  TEXT NOT NULL REFERENCES people,
    device  TEXT NOT NULL,
    revoked INTEGER NOT NULL,
    PRIMARY KEY (person, device)
) STRICT;

CREATE TABLE invites (
    person   TEXT NOT NULL REFERENCES people,
    invite   TEXT NOT NULL,
    key      TEXT NOT NULL,
    revoked  INTEGER NOT NULL,
    expires  INTEGER NOT NULL,
    version  TEXT NOT NULL,
    revision INTEGER NOT NULL, -- the epoch of its latest rule set
    stored   INTEGER NOT NULL,
    rules    BLOB NOT NULL,    -- sealed to the invite
    PRIMARY KEY (person, invite)
) STRICT;

CREATE TABLE mail (
    person    TEXT NOT NULL,
    recipient TEXT NOT NULL,
    seq       INTEGER NOT NULL,
    epoch     INTEGER NOT NULL,
    account   TEXT NOT NULL, -- whose limits it counts against
    stored    INTEGER NOT NULL,
    size      INTEGER NOT NULL,
    sealed    BLOB NOT NULL,
    PRIMARY KEY (person, recipient, seq)
) STRICT;

CREATE INDEX mail_by_age ON mail (stored);
