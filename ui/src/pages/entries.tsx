// The list of past calls. Only the rows near the screen exist, so its length does not matter.

import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { EntryPage, EntryRow, Query } from "../generated";
import { Icon, type IconName } from "../parts/icons";
import { moment } from "../words";

/** As in history.css. */
const ROW_HEIGHT = 52;
const SPARE_ROWS = 12;

const MARKS: Record<EntryRow["tone"], IconName> = { allowed: "check", denied: "cross", asked: "dash" };

interface Props {
  page: EntryPage;
  query: Query;
  open?: EntryRow;
  setOpen: (position: number | undefined) => void;
  loadMore: () => void;
}

export function EntryList({ page, query, open, setOpen, loadMore }: Props): JSX.Element {
  const { entries } = page;
  const list = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const perScreen = Math.ceil(screen.height / ROW_HEIGHT);
  const [first, end] = [Math.max(0, top - SPARE_ROWS), top + perScreen + SPARE_ROWS];
  const openAt = open ? entries.indexOf(open) : -1;

  useEffect(() => {
    if (end + perScreen >= entries.length) loadMore();
  }, [end, page]);
  useLayoutEffect(() => list.current?.scrollTo(0, 0), [query]);

  // New calls arrive above, and must not move what the person has scrolled to.
  const newest = useRef(entries[0]?.position);
  useLayoutEffect(() => {
    const arrived = entries.findIndex((entry) => entry.position === newest.current);
    if (list.current && list.current.scrollTop > 0 && arrived > 0) list.current.scrollTop += arrived * ROW_HEIGHT;
    newest.current = entries[0]?.position;
  }, [entries[0]?.position]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity }[event.key];
    if (event.key === "Escape") setOpen(undefined);
    if (step === undefined || !list.current) return;
    event.preventDefault();
    const at = Math.max(0, Math.min(entries.length - 1, openAt + step));
    const { scrollTop, clientHeight } = list.current;
    list.current.scrollTop = Math.min(at * ROW_HEIGHT, Math.max(scrollTop, (at + 1) * ROW_HEIGHT - clientHeight));
    setOpen(entries[at]?.position);
  };

  return (
    <div
      ref={list}
      class={query.conversation === null ? "scroll" : "scroll timeline"}
      role="listbox"
      aria-label="Calls"
      tabIndex={0}
      aria-activedescendant={open && openAt >= first && openAt < end ? `entry-${open.position}` : undefined}
      onKeyDown={onKeyDown}
      onScroll={(event) => setTop(Math.floor(event.currentTarget.scrollTop / ROW_HEIGHT))}
    >
      <div
        role="presentation"
        style={{ height: `${entries.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}
      >
        {entries.slice(first, end).map((entry, at) => (
          <div
            key={entry.position}
            id={`entry-${entry.position}`}
            class="entry"
            role="option"
            aria-selected={entry === open}
            aria-posinset={first + at + 1}
            aria-setsize={page.next === null ? entries.length : -1}
            onClick={() => setOpen(entry.position)}
          >
            <span class={`mark ${entry.tone}`}>
              <Icon name={MARKS[entry.tone]} />
            </span>
            <span class="grow">
              <span class="summary">{entry.summary}</span>
              <span class="quiet">{entry.asker}</span>
            </span>
            <span class="ending">
              <span class={`outcome ${entry.tone}`}>{entry.outcome}</span>
              <span class="quiet">{moment(entry.at)}</span>
            </span>
          </div>
        ))}
      </div>
    </div>
  );
}
