-- A query uses this index only where it spells the same expression. A damaged entry has no invite.
CREATE INDEX history_by_invite ON history (
    CASE WHEN json_valid(body) THEN coalesce(body ->> '$.call.invite', body ->> '$.gap.invite') END
);
