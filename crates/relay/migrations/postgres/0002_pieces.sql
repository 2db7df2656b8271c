ALTER TABLE invites
    ADD contents     TEXT   NOT NULL DEFAULT '',
    ADD base         BIGINT NOT NULL DEFAULT 0,
    ADD broken       BIGINT NOT NULL DEFAULT 0,
    ADD update_bytes BIGINT NOT NULL DEFAULT 0,
    ADD rival        TEXT   NOT NULL DEFAULT '';
UPDATE invites SET base = revision;

ALTER TABLE devices ADD log_version TEXT NOT NULL DEFAULT '';

CREATE TABLE pieces (
    person TEXT COLLATE "C" NOT NULL,
    name   TEXT COLLATE "C" NOT NULL,
    seq    BIGINT NOT NULL,
    body   BYTEA NOT NULL,
    PRIMARY KEY (person, name, seq)
);
ALTER TABLE pieces ALTER body SET STORAGE EXTERNAL;
