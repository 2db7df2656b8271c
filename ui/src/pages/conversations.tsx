// Each agent at work, and the story of one.

import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import { call, useApp, useLoad, type Notice } from "../api";
import type { ConversationRow, StoryLine } from "../generated";
import { AllowButton, Button } from "../parts/controls";
import { Icon, type IconName } from "../parts/icons";
import { Await, Empty, Header, joined } from "../parts/layout";
import { length, moment, relative } from "../words";

const REFRESH_MS = 20_000;

const GROUPS: [string, ConversationRow["state"][]][] = [
  ["Waiting for you", ["waiting"]],
  ["Working", ["working"]],
  ["Finished", ["finished", "failed", "idle"]],
];

const TONES = { waiting: "asked", working: "busy", finished: "allowed", failed: "denied", idle: "" } as const;
const MARKS: Partial<Record<StoryLine["kind"], [string, IconName]>> = {
  allowed: ["allowed", "check"],
  denied: ["denied", "cross"],
  undecided: ["asked", "dash"],
};

function tone(row: ConversationRow): string {
  return row.hold === null ? TONES[row.state] : { paused: "asked", stopped: "denied" }[row.hold];
}

function stateAndTime(row: ConversationRow): string {
  if (row.hold !== null) return row.state_words;
  const goesOn = row.state === "working" || row.state === "waiting" || row.state_words === "Silent";
  const seconds = Math.max(1, (Date.now() - row.since) / 1000);
  return goesOn ? `${row.state_words}, ${length(seconds)}` : `${row.state_words} ${relative(row.since)}`;
}

function Passage({ line }: { line: StoryLine }): JSX.Element {
  const mark = MARKS[line.kind];
  if (!mark) {
    return (
      <li class={`said ${line.kind}`}>
        <p class="quiet">{joined(line.title, moment(line.at))}</p>
        {line.text && <p class="prose">{line.text}</p>}
      </li>
    );
  }
  return (
    <li class="step">
      <span class={`mark ${mark[0]}`} role="img" aria-label={line.title}>
        <Icon name={mark[1]} />
      </span>
      <span class="grow">
        <span class="summary">{line.text}</span>
        <span class="quiet">{line.explanation}</span>
      </span>
      <span class="quiet">{moment(line.at)}</span>
    </li>
  );
}

function Story({ row }: { row: ConversationRow }): JSX.Element {
  const story = useLoad(() => call("story", { key: row.key }), [useApp().status.history]);
  const box = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  // It follows what happens next, unless the person has scrolled back.
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [story.value]);
  const onScroll = ({ currentTarget: { scrollTop, clientHeight, scrollHeight } }: { currentTarget: Element }): void => {
    isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 40;
  };
  return (
    <div ref={box} class="scroll padded" tabIndex={0} role="group" aria-label="Its story" onScroll={onScroll}>
      <Await loaded={story}>
        {(lines) => (
          <ol class="story">
            {lines.map((line, at) => (
              <Passage key={at} line={line} />
            ))}
          </ol>
        )}
      </Await>
    </div>
  );
}

function Conversation({ row }: { row: ConversationRow }): JSX.Element {
  const { go } = useApp();
  const { key, request } = row;
  const hold = (name: "pause_conversation" | "stop_conversation") => (): Promise<Notice | null> =>
    call(name, { key }).then((shortfall) => (shortfall === null ? null : { message: shortfall, isFault: true }));
  return (
    <>
      <div class="about">
        <div class="line">
          <h2 class="question grow">{row.name}</h2>
          {request !== null && <button onClick={() => go("inbox", undefined, request)}>Answer</button>}
          {row.hold !== null && (
            <AllowButton content={row.hold} does={() => call("resume_conversation", { key })}>
              Resume
            </AllowButton>
          )}
          {row.hold === null && <Button does={hold("pause_conversation")}>Pause</Button>}
          <Button look="danger" isHeld={row.hold === "stopped"} does={hold("stop_conversation")}>
            Stop
          </Button>
        </div>
        <p class="quiet">{joined(row.agent, row.place, `began ${relative(row.began)}`)}</p>
        <p class="line wrap">
          <span class={`tag ${tone(row)}`}>{stateAndTime(row)}</span>
          <span class="quiet">
            {row.hold === "paused" && "Its calls wait until you resume it."}
            {row.hold === "stopped" && "Its calls are refused until you resume it."}
          </span>
        </p>
        {row.trusted.length === 0 && <p class="quiet">Trusted with nothing beyond your rules.</p>}
        {row.trusted.map((words) => (
          <p key={words}>
            <span class="quiet">Trusted with </span>
            {words}
          </p>
        ))}
      </div>
      <Story key={key} row={row} />
    </>
  );
}

function Conversations({ rows }: { rows: ConversationRow[] }): JSX.Element {
  const [wanted, setWanted] = useState<string>();
  // What was new when the person came stays marked while they are here.
  const fresh = useRef(new Set<string>()).current;
  rows.filter((row) => row.is_unseen).forEach((row) => fresh.add(row.key));
  const open = rows.find((row) => row.key === wanted) ?? rows.find((row) => row.is_unseen) ?? rows[0];
  // The list moves as agents finish, and the one on show must not change under the pointer.
  useLayoutEffect(() => setWanted(open?.key), [open?.key]);
  if (!open) {
    return (
      <Empty icon="conversations" title="No conversations yet">
        <p>Each conversation of a gated agent is listed here, from its first prompt.</p>
      </Empty>
    );
  }
  return (
    <div class="split">
      <div class="list">
        {GROUPS.map(([title, states]) => {
          const listed = rows.filter((row) => states.includes(row.state));
          if (listed.length === 0) return null;
          return (
            <section key={title}>
              <h2 class="group">{title}</h2>
              <ul>
                {listed.map((row) => (
                  <li key={row.key} class={row === open ? "request open" : "request"}>
                    <span class={`dot ${tone(row)}`} />
                    <button aria-current={row === open} onClick={() => setWanted(row.key)}>
                      <span class="summary">{row.name}</span>
                      <span class="quiet">{joined(row.agent, row.place)}</span>
                      <span class="quiet">
                        {joined(stateAndTime(row), row.trusted.length > 0 && "trusted")}
                        {fresh.has(row.key) && row.state !== "working" && <b class="fresh"> · new</b>}
                      </span>
                    </button>
                  </li>
                ))}
              </ul>
            </section>
          );
        })}
      </div>
      <div class="detail">
        <Conversation key={open.key} row={open} />
      </div>
    </div>
  );
}

export function ConversationsPage(): JSX.Element {
  const { status } = useApp();
  const [ticks, setTicks] = useState(0);
  const loaded = useLoad(() => call("conversations", {}), [status.revision, ticks]);
  useEffect(() => {
    const timer = setTimeout(() => setTicks(ticks + 1), REFRESH_MS);
    return () => clearTimeout(timer);
  }, [ticks]);
  // A page that is open behind another window has not been looked at.
  const hasUnseen = loaded.value?.some((row) => row.is_unseen) === true;
  useEffect(() => {
    const see = (): void => {
      if (hasUnseen && document.hasFocus() && !document.hidden) void call("see_finished", {});
    };
    see();
    addEventListener("focus", see);
    return () => removeEventListener("focus", see);
  }, [hasUnseen, loaded.value]);
  return (
    <>
      <Header title="Conversations" />
      <Await loaded={loaded}>{(rows) => <Conversations rows={rows} />}</Await>
    </>
  );
}
