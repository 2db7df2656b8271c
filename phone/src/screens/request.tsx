// Reading one request, and answering it. Nothing can be allowed until its end has been on the screen.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { Call, Rows } from "../../../ui/src/parts/call";
import { moment, useTimeLeft } from "../../../ui/src/words";
import { core, session } from "../app";
import type { Choice, Detail, Ended, Memory, Menu, Waiting } from "../core";
import { goHome } from "../places";
import { state } from "../state";
import { AnswerButton, Options, Sheet } from "./controls";
import { Banner, Bar, Glyph, Offline, Title } from "./frame";
import { LOOKS, progress } from "./home";

function Whole({ request, close }: { request: Waiting; close: () => void }): JSX.Element {
  const [page, setPage] = useState(0);
  const { rows, pages } = useMemo(() => core.call("page", { key: request.key, page }), [page]);
  return (
    <Sheet title="The whole call" close={close}>
      <div key={page} class="whole" tabIndex={0} role="group" aria-label="The whole call">
        <Rows rows={rows} />
      </div>
      {pages > 1 && (
        <div class="buttons">
          <button onClick={() => setPage((page + pages - 1) % pages)}>Previous</button>
          <p class="quiet" role="status">{`Page ${page + 1} of ${pages}`}</p>
          <button onClick={() => setPage((page + 1) % pages)}>Next</button>
        </div>
      )}
      <button onClick={close}>Close</button>
    </Sheet>
  );
}

function Chooser({
  title,
  menu,
  set,
}: {
  title: string;
  menu: Menu;
  set: (value?: string) => void;
}): JSX.Element | null {
  const { options, chosen } = menu;
  if (options.length < 2) return null;
  const picked = [options.findIndex(({ value }) => value === chosen)];
  const labels = options.map(({ label }) => label);
  return <Options title={title} labels={labels} picked={picked} set={([at = 0]) => set(options[at]?.value)} />;
}

function Remembering(props: {
  request: Waiting;
  detail: Detail;
  give: (choice: Choice, memory: Memory) => Promise<void>;
  close: () => void;
}): JSX.Element {
  const { request, detail, give, close } = props;
  const [memory, setMemory] = useState<Memory>({});
  const remembered = useMemo(() => core.call("remembers", { key: request.key, memory }), [memory]);
  return (
    <Sheet title="Allow, and remember" close={close}>
      <div class="stack scroll" tabIndex={0} role="group" aria-label="What to remember, and for how long">
        <Chooser title="What" menu={remembered.breadths} set={(breadth) => setMemory({ ...memory, breadth })} />
        <Chooser title="For how long" menu={remembered.lives} set={(life) => setMemory({ ...memory, life })} />
      </div>
      <p class="remembers">{remembered.words}</p>
      {remembered.small_print && <p class="quiet">{remembered.small_print}</p>}
      <div class="buttons">
        {detail.answers.slice(2).map(({ choice, label }) => (
          <AnswerButton
            key={choice}
            look={choice === "session" ? "primary" : undefined}
            delay={detail.arming_ms}
            content={JSON.stringify(remembered)}
            does={() => give(choice, memory)}
          >
            {label}
          </AnswerButton>
        ))}
      </div>
      <button class="plain" onClick={close}>
        Cancel
      </button>
    </Sheet>
  );
}

/** `undefined` until the browser has laid it out. */
function useEndSeen(): [{ current: HTMLDivElement | null }, boolean | undefined] {
  const end = useRef<HTMLDivElement>(null);
  const [isSeen, setSeen] = useState<boolean>();
  useLayoutEffect(() => {
    const observer = new IntersectionObserver(
      (all) => {
        // A quick swipe can carry it past the top between two frames.
        const isReached = all.some((one) => one.isIntersecting);
        if (isReached) observer.disconnect();
        setSeen(isReached);
      },
      { root: end.current?.closest("main"), rootMargin: "100000px 0px 0px" },
    );
    if (end.current) observer.observe(end.current);
    return () => observer.disconnect();
  }, []);
  return [end, isSeen];
}

export function OneRequest({ request }: { request: Waiting }): JSX.Element {
  const { key } = request;
  const detail = useMemo(() => core.call("detail", { key }), []);
  const [sheet, setSheet] = useState<"whole" | "remember">();
  const [hasNote, setHasNote] = useState(detail.wants_words);
  const [reason, setReason] = useState("");
  const [picks, setPicks] = useState(detail.choosers.map((): number[] => []));
  const [end, isSeen] = useEndSeen();
  const [main, note] = [useRef<HTMLElement>(null), useRef<HTMLTextAreaElement>(null)];
  useLayoutEffect(() => (hasNote && !detail.wants_words ? note.current?.focus() : undefined), [hasNote]);

  const [given, left, close] = [state.given[key], useTimeLeft(request.deadline), () => setSheet(undefined)];
  const label = (wanted: Choice): string => detail.answers.find(({ choice }) => choice === wanted)?.label ?? "";
  const give = async (choice: Choice, memory: Memory = {}): Promise<void> => {
    await session().answer(key, label(choice), { choice, reason, picks, memory });
    goHome();
  };
  const readOn = (): void => main.current?.scrollBy({ top: main.current.clientHeight * 0.8 });
  return (
    <>
      <Bar>
        <p class="quiet">{left}</p>
      </Bar>
      <main ref={main} class="stack" tabIndex={0}>
        <Offline />
        <div>
          <Title>{detail.call.headline}</Title>
          <p class="quiet">{request.asker}</p>
        </div>
        <div class="stack">
          <Call shown={detail.call} />
          <div ref={end} class="end" />
        </div>
        {detail.call.shortened && <button onClick={() => setSheet("whole")}>Show all of it</button>}
        {!given &&
          detail.choosers.map(({ title, options, is_multiple }, at) => (
            <Options
              key={at}
              title={title}
              labels={options}
              isMultiple={is_multiple}
              picked={picks[at] ?? []}
              set={(picked) => setPicks(picks.with(at, picked))}
            />
          ))}
      </main>
      {given ? (
        <footer>
          <p role="status">{progress(given)}</p>
        </footer>
      ) : (
        <footer class="stack">
          {isSeen === false && (
            <button class="more" onClick={readOn}>
              <Glyph path="M4 7.5l6 6 6-6" />
              More below
            </button>
          )}
          {hasNote && (
            <textarea
              ref={note}
              rows={2}
              aria-label={detail.reason_prompt}
              placeholder={detail.reason_prompt}
              value={reason}
              onInput={(event) => setReason(event.currentTarget.value)}
            />
          )}
          <div class="buttons small">
            {!hasNote && (
              <button class="plain" onClick={() => setHasNote(true)}>
                Add a note
              </button>
            )}
            {detail.answers.length > 2 && (
              <button class="plain" aria-disabled={!isSeen} onClick={() => isSeen && setSheet("remember")}>
                Remember…
              </button>
            )}
          </div>
          <div class="buttons">
            <AnswerButton look="danger" delay={detail.deny_ms} content="" does={() => give("deny")}>
              {label("deny")}
            </AnswerButton>
            <AnswerButton
              look="primary"
              delay={detail.arming_ms}
              content={String(sheet)}
              isHeld={!isSeen}
              does={() => give("once")}
            >
              {label("once")}
            </AnswerButton>
          </div>
        </footer>
      )}
      {sheet === "whole" && <Whole request={request} close={close} />}
      {sheet === "remember" && <Remembering request={request} detail={detail} give={give} close={close} />}
    </>
  );
}

export function OneEnded({ ended }: { ended: Ended }): JSX.Element {
  const [tone, icon] = LOOKS[ended.outcome];
  return (
    <>
      <Bar>
        <p class="quiet">{moment(ended.at)}</p>
      </Bar>
      <main class="stack" tabIndex={0}>
        <div>
          <Title>{ended.call.headline}</Title>
          <p class="quiet">{ended.asker}</p>
        </div>
        <Banner tone={tone} icon={icon} title={ended.words} />
        {ended.call.rows.length > 0 && <Call shown={ended.call} />}
      </main>
      <footer class="stack">
        <button onClick={goHome}>Done</button>
      </footer>
    </>
  );
}
