ALTER TABLE invites ADD origin TEXT NOT NULL DEFAULT ''; -- of the web page that may use a phone's code
CREATE INDEX invites_by_origin ON invites (origin);

-- Apart from `devices`, so that nothing takes a phone for one.
CREATE TABLE phones (
    person      TEXT NOT NULL REFERENCES people,
    phone       TEXT NOT NULL,
    origin      TEXT NOT NULL,
    revoked     INTEGER NOT NULL,
    stop        TEXT NOT NULL DEFAULT '',   -- JSON: its stop, until a computer has taken that over
    stop_epoch  INTEGER NOT NULL DEFAULT 0,
    endpoint    TEXT NOT NULL DEFAULT '',   -- of its push subscription
    quiet_until INTEGER NOT NULL DEFAULT 0, -- the person is at a computer
    next_push   INTEGER NOT NULL DEFAULT 0, -- a node that is about to push moves this on, so no other does
    PRIMARY KEY (person, phone)
) STRICT;
CREATE INDEX phones_by_origin ON phones (origin);

-- The letters that a phone is to be rung for, until they are replaced.
CREATE TABLE notices (
    person TEXT NOT NULL,
    phone  TEXT NOT NULL,
    about  TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    stored INTEGER NOT NULL,
    rung   INTEGER NOT NULL, -- 0 until then
    PRIMARY KEY (person, phone, about)
) STRICT;
CREATE INDEX notices_by_age ON notices (stored);

-- One row, once any phone has asked for pushes.
CREATE TABLE push_key (
    id    INTEGER PRIMARY KEY,
    pkcs8 BLOB NOT NULL
) STRICT;
