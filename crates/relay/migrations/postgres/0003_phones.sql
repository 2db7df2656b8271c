ALTER TABLE invites ADD origin TEXT NOT NULL DEFAULT '';
CREATE INDEX invites_by_origin ON invites (origin);

CREATE TABLE phones (
    person      TEXT COLLATE "C" NOT NULL REFERENCES people,
    phone       TEXT COLLATE "C" NOT NULL,
    origin      TEXT NOT NULL,
    revoked     BIGINT NOT NULL,
    stop        TEXT NOT NULL DEFAULT '',
    stop_epoch  BIGINT NOT NULL DEFAULT 0,
    endpoint    TEXT NOT NULL DEFAULT '',
    quiet_until BIGINT NOT NULL DEFAULT 0,
    next_push   BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (person, phone)
);
CREATE INDEX phones_by_origin ON phones (origin);

CREATE TABLE notices (
    person TEXT COLLATE "C" NOT NULL,
    phone  TEXT COLLATE "C" NOT NULL,
    about  TEXT COLLATE "C" NOT NULL,
    seq    BIGINT NOT NULL,
    stored BIGINT NOT NULL,
    rung   BIGINT NOT NULL,
    PRIMARY KEY (person, phone, about)
);
CREATE INDEX notices_by_age ON notices (stored);

CREATE TABLE push_key (
    id    BIGINT PRIMARY KEY,
    pkcs8 BYTEA NOT NULL
);
