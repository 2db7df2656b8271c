-- The same tables as for SQLite, where the columns are explained.
CREATE TABLE relay (
    id         BIGINT PRIMARY KEY,
    ticket_key BYTEA NOT NULL
);

CREATE TABLE people (
    person   TEXT COLLATE "C" PRIMARY KEY,
    epoch    BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    usage    TEXT NOT NULL
);

CREATE TABLE devices (
    person  TEXT COLLATE "C" NOT NULL REFERENCES people,
    device  TEXT COLLATE "C" NOT NULL,
    revoked BIGINT NOT NULL,
    PRIMARY KEY (person, device)
);

CREATE TABLE invites (
    person   TEXT COLLATE "C" NOT NULL REFERENCES people,
    invite   TEXT COLLATE "C" NOT NULL,
    key      TEXT NOT NULL,
    revoked  BIGINT NOT NULL,
    expires  BIGINT NOT NULL,
    version  TEXT NOT NULL,
    revision BIGINT NOT NULL,
    stored   BIGINT NOT NULL,
    rules    BYTEA NOT NULL,
    PRIMARY KEY (person, invite)
);

CREATE TABLE mail (
    person    TEXT COLLATE "C" NOT NULL,
    recipient TEXT COLLATE "C" NOT NULL,
    seq       BIGINT NOT NULL,
    epoch     BIGINT NOT NULL,
    account   TEXT NOT NULL,
    stored    BIGINT NOT NULL,
    size      BIGINT NOT NULL,
    sealed    BYTEA NOT NULL,
    PRIMARY KEY (person, recipient, seq)
);

CREATE INDEX mail_by_age ON mail (stored);

-- Sealed bytes do not compress.
ALTER TABLE mail ALTER sealed SET STORAGE EXTERNAL;
ALTER TABLE invites ALTER rules SET STORAGE EXTERNAL;
