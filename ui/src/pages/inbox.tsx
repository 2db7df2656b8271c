import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { Inbox, RequestRow } from "../generated";
import { Icon } from "../parts/icons";
import { Await, Empty, Header, joined } from "../parts/layout";
import { count, relative, useTimeLeft } from "../words";
import { OneRequest, SeveralRequests } from "./requests";

/** While the person looks at the inbox, the dialog keeps out of the way. */
function useWatching(): void {
  useEffect(() => {
    const report = (): void => void call("watch", { on: document.hasFocus() && !document.hidden });
    const events = ["focus", "blur", "visibilitychange"];
    events.forEach((name) => addEventListener(name, report));
    report();
    return () => {
      events.forEach((name) => removeEventListener(name, report));
      void call("watch", { on: false });
    };
  }, []);
}

const MARKS = { admin: "settings", missed: "history", allowed_on_retry: "check" } as const;

interface LineProps {
  row: RequestRow;
  isOpen: boolean;
  isTicked: boolean;
  open: () => void;
  tick: () => void;
}

function Line({ row, isOpen, isTicked, open, tick }: LineProps): JSX.Element {
  const timeLeft = useTimeLeft(row.deadline);
  const tabIndex = isOpen ? 0 : -1;
  const when = {
    waiting: timeLeft,
    admin: timeLeft,
    missed: relative(row.deadline),
    allowed_on_retry: "allowed on retry",
  }[row.state];
  return (
    <li class={isOpen ? "request open" : "request"}>
      {row.state === "waiting" ? (
        <input
          type="checkbox"
          aria-label={`Select ${row.summary}`}
          tabIndex={tabIndex}
          checked={isTicked}
          onChange={tick}
        />
      ) : (
        <Icon name={MARKS[row.state]} />
      )}
      <button data-request={row.id} aria-current={isOpen} tabIndex={tabIndex} onClick={open}>
        <span class="summary">{row.summary}</span>
        <span class="quiet">{joined(row.conversation ?? row.agent, when)}</span>
      </button>
    </li>
  );
}

function Requests({ inbox }: { inbox: Inbox }): JSX.Element {
  const { go, place } = useApp();
  const groups =
    inbox.missed.length > 0
      ? [...inbox.groups, { sandbox: "Missed", project: "", key: null, requests: inbox.missed }]
      : inbox.groups;
  const rows = groups.flatMap((group) => group.requests);
  const [wanted, setWanted] = useState(place.request);
  const [ticks, setTicks] = useState<string[]>([]);
  const list = useRef<HTMLDivElement>(null);
  const open = rows.find((row) => row.id === wanted) ?? rows[0];
  const ticked = rows.filter((row) => row.state === "waiting" && ticks.includes(row.id));
  const focus = (id: string): void => list.current?.querySelector<HTMLElement>(`[data-request="${id}"]`)?.focus();

  // A new request never displaces a waiting one on show. After an answer, the keyboard goes to the list, not to a button.
  useEffect(() => {
    setWanted((latest) => (rows.some((row) => row.id === latest) ? latest : open?.id));
    if (open && document.activeElement === document.body) focus(open.id);
  }, [open?.id, ticked.length]);

  // The dialog keeps out of the way here, so a request that arrives must not wait unseen behind one that is over.
  const waiting = inbox.groups.flatMap((group) => group.requests);
  const known = useRef<string[]>([]);
  useLayoutEffect(() => {
    const arrived = waiting.find((row) => !known.current.includes(row.id));
    known.current = waiting.map((row) => row.id);
    if (!arrived || !open || waiting.includes(open)) return;
    setWanted(arrived.id);
    focus(arrived.id);
  }, [inbox]);

  const tick = (row: RequestRow): void => {
    setWanted(row.id);
    if (row.state === "waiting")
      setTicks(ticks.includes(row.id) ? ticks.filter((id) => id !== row.id) : [...ticks, row.id]);
  };
  const openAlone = (row: RequestRow): void => {
    setWanted(row.id);
    setTicks([]);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const at = open ? rows.indexOf(open) : 0;
    const next = rows[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key] ?? -1];
    if (next) {
      setWanted(next.id);
      focus(next.id);
    } else if (event.key === "x" && open) tick(open);
    else return;
    event.preventDefault();
  };

  const calm = (
    <Empty icon="check" title="Nothing is waiting for you">
      <p>When an agent needs your answer, its request appears here.</p>
      <button onClick={() => go("history")}>See what ran</button>
    </Empty>
  );
  if (!open) return calm;
  return (
    <div class="split">
      <div class="list inbox" ref={list} onKeyDown={onKeyDown}>
        {groups.map((group, at) => (
          <section key={at}>
            <h2 class="group">
              {joined(group.sandbox, group.key)} <span class="quiet">{group.project}</span>
            </h2>
            <ul>
              {group.requests.map((row) => (
                <Line
                  key={row.id}
                  row={row}
                  isOpen={row === open}
                  isTicked={ticks.includes(row.id)}
                  tick={() => tick(row)}
                  open={() => openAlone(row)}
                />
              ))}
            </ul>
          </section>
        ))}
      </div>
      <div class="detail">
        {ticked.length > 1 ? (
          <SeveralRequests rows={ticked} clear={() => setTicks([])} />
        ) : (
          <OneRequest key={`${open.version} ${open.state}`} row={open} />
        )}
      </div>
    </div>
  );
}

export function InboxPage(): JSX.Element {
  const { status } = useApp();
  const inbox = useLoad(() => call("inbox", {}), [status.revision]);
  useWatching();
  return (
    <>
      <Header title="Inbox">
        {status.waiting > 0 && <span class="quiet">{count(status.waiting, "request")} waiting</span>}
      </Header>
      <Await loaded={inbox}>{(value) => <Requests inbox={value} />}</Await>
    </>
  );
}
