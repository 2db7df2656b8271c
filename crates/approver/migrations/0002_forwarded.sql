-- Letters with history for the other devices, until a relay has them.
CREATE TABLE forwarded (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    route  TEXT NOT NULL,
    reader TEXT NOT NULL,
    until  INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX forwarded_by_age ON forwarded (until);
