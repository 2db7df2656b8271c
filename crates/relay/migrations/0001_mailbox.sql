CREATE TABLE people (
    person TEXT PRIMARY KEY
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
    expires  INTEGER,
    version  TEXT NOT NULL,
    revision INTEGER NOT NULL, -- rises with each new rule set
    rules    BLOB NOT NULL,    -- sealed to the invite
    PRIMARY KEY (person, invite)
) STRICT;

CREATE TABLE mail (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so an old acknowledgement removes nothing new
    person    TEXT NOT NULL REFERENCES people,
    recipient TEXT NOT NULL,
    stored    INTEGER NOT NULL,
    sealed    BLOB NOT NULL
) STRICT;

CREATE INDEX mail_by_recipient ON mail (person, recipient, seq);
CREATE INDEX mail_by_age ON mail (stored);
