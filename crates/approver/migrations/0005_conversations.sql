-- What each conversation was last doing.
CREATE TABLE conversations (
    key  TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;

-- Its prompts and the ends of its turns, masked. With history's calls they make its story.
CREATE TABLE moments (
    conversation TEXT NOT NULL,
    at           INTEGER NOT NULL, -- by its gate's clock
    is_prompt    INTEGER NOT NULL,
    stored       INTEGER NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (conversation, at, is_prompt)
) STRICT;
CREATE INDEX moments_by_age ON moments (stored);
