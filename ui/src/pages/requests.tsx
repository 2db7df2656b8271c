// Reading requests and answering them. A request counts as shown once its end has been on the screen.

import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { Chooser, Remembering, RequestDetail, RequestRow } from "../generated";
import { Call, Rows } from "../parts/call";
import { AllowButton, Button, Check, Input, Select } from "../parts/controls";
import { Await, Modal } from "../parts/layout";
import { Options } from "../parts/options";
import { count } from "../words";

const AS_PROPOSED: Remembering = { breadth: null, reach: null, life: null, words: null };

function chosen(chooser: Chooser | undefined): string | null {
  return chooser?.options[chooser.chosen]?.value ?? null;
}

function Whole({ request, close }: { request: RequestDetail; close: () => void }): JSX.Element {
  const [page, setPage] = useState(0);
  const loaded = useLoad(() => call("request_page", { id: request.id, page }), [page]);
  const pages = loaded.value?.pages ?? 1;
  return (
    <Modal title="The whole call" close={close}>
      <div key={page} class="whole" tabIndex={0} role="group" aria-label="The whole call">
        <Await loaded={loaded}>{({ rows }) => <Rows rows={rows} />}</Await>
      </div>
      <div class="buttons">
        {pages > 1 && (
          <>
            <p class="grow quiet">{`Page ${page + 1} of ${pages}`}</p>
            <button onClick={() => setPage((page + pages - 1) % pages)}>Previous</button>
            <button onClick={() => setPage((page + 1) % pages)}>Next</button>
          </>
        )}
        <button onClick={close}>Close</button>
      </div>
    </Modal>
  );
}

function Reading({ request, shown }: { request: RequestDetail; shown: () => void }): JSX.Element {
  const end = useRef<HTMLDivElement>(null);
  const [isWhole, setWhole] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((seen) => {
      if (!seen.some((one) => one.isIntersecting)) return;
      observer.disconnect();
      void call("shown", { id: request.id, version: request.version }).then(shown);
    });
    if (end.current) observer.observe(end.current);
    return () => observer.disconnect();
  }, []);
  return (
    <article>
      <h2 class="question">{request.call.headline}</h2>
      <p class="asker quiet">{request.asker}</p>
      <Call shown={request.call} />
      <div ref={end} class="end" />
      {request.call.shortened && <button onClick={() => setWhole(true)}>Show all of it</button>}
      {isWhole && <Whole request={request} close={() => setWhole(false)} />}
    </article>
  );
}

/** Nothing may correct what is typed here, since the shell reads every character. */
function CommandField({ name, value, set }: { name: string; value: string; set: (text: string) => void }): JSX.Element {
  const field = useRef<HTMLTextAreaElement>(null);
  useEffect(() => field.current?.focus(), []);
  return (
    <textarea
      ref={field}
      class="command"
      aria-label={name}
      rows={4}
      spellcheck={false}
      autocorrect="off"
      autocapitalize="off"
      value={value}
      onInput={(event) => set(event.currentTarget.value)}
    />
  );
}

function Answering({ request }: { request: RequestDetail }): JSX.Element {
  const { status } = useApp();
  const [isShown, setShown] = useState(false);
  const [reason, setReason] = useState("");
  const [memory, setMemory] = useState(AS_PROPOSED);
  const [rememberDenial, setRememberDenial] = useState(false);
  const remembered = useLoad(
    () => call("remembers", { id: request.id, memory, denial: rememberDenial }),
    [memory, rememberDenial],
  ).value;
  const [hasOptions, setHasOptions] = useState(false);
  const [edited, setEdited] = useState<string | null>(null);
  const { edit } = request;
  const [picks, setPicks] = useState<number[][]>([]);
  const sender = useRef<HTMLDivElement>(null);
  const answer = (choice: string) => () =>
    call("answer", {
      ids: [request.id],
      reply: { choice, reason, edited, picks, memory, remember_denial: rememberDenial },
    });
  // By its button, so that Enter is held back whenever that is.
  const sendOnEnter = (event: KeyboardEvent): void => {
    if (request.sends_on_enter && event.key === "Enter" && !event.repeat && !event.isComposing)
      sender.current?.querySelector<HTMLElement>(".primary")?.click();
  };
  const content = JSON.stringify([remembered, rememberDenial, edited === null, status.is_stopped, status.is_connected]);
  return (
    <>
      <div class="scroll padded" tabIndex={0} role="group" aria-label="The request">
        <Reading request={request} shown={() => setShown(true)} />
      </div>
      <div class="answer">
        <Options rows={request.options} picks={picks} set={setPicks} />
        {edit && edited !== null && <CommandField name={edit.prompt} value={edited} set={setEdited} />}
        <div class="line">
          <p class="grow">{edited === null || rememberDenial ? remembered?.words : edit?.words}</p>
          {request.can_remember && (
            <button class="plain" aria-expanded={hasOptions} onClick={() => setHasOptions(!hasOptions)}>
              Options
            </button>
          )}
        </div>
        {hasOptions && (
          <div class="line wrap">
            <Select
              label="What to remember"
              value={chosen(remembered?.breadths)}
              among={remembered?.breadths.options ?? []}
              set={(breadth) => setMemory({ ...memory, breadth, words: null })}
            />
            <Select
              label="Where"
              value={chosen(remembered?.reaches)}
              among={remembered?.reaches.options ?? []}
              set={(reach) => setMemory({ ...memory, reach })}
            />
            <Select
              label="For how long"
              value={chosen(remembered?.lives)}
              among={remembered?.lives.options ?? []}
              set={(life) => setMemory({ ...memory, life })}
            />
            {remembered?.editable_words && (
              <Input
                isCode
                label={request.words_prompt}
                hint={request.words_prompt}
                value={memory.words ?? remembered.editable_words}
                set={(words) => setMemory({ ...memory, words })}
              />
            )}
          </div>
        )}
        {hasOptions && remembered?.small_print && <p class="quiet">{remembered.small_print}</p>}
        <div class="line" onKeyDown={sendOnEnter}>
          <Input label={request.reason_prompt} hint={request.reason_prompt} value={reason} set={setReason} />
          {edit && (
            <button aria-pressed={edited !== null} onClick={() => setEdited(edited === null ? edit.command : null)}>
              Edit command
            </button>
          )}
          {request.can_remember && <Check label="Remember the denial" on={rememberDenial} set={setRememberDenial} />}
        </div>
        <div class="buttons" ref={sender}>
          <Button look="danger" altKey={request.answers[0]?.key} does={answer("deny")}>
            {request.answers[0]?.label}
          </Button>
          <p class="grow quiet late">{!isShown && "Scroll to the end to allow it"}</p>
          {request.answers.slice(1).map(({ choice, label, key, is_offered, suits_a_denial, suits_an_edit }) => (
            <span key={choice} class={is_offered ? undefined : "absent"}>
              <AllowButton
                content={content}
                isHeld={
                  !isShown ||
                  !remembered ||
                  !is_offered ||
                  (rememberDenial && !suits_a_denial) ||
                  (edited !== null && !suits_an_edit)
                }
                look={choice === "once" ? "primary" : undefined}
                altKey={key}
                does={answer(choice)}
              >
                {label}
              </AllowButton>
            </span>
          ))}
        </div>
      </div>
    </>
  );
}

function Retrying({ request, isAllowed }: { request: RequestDetail; isAllowed: boolean }): JSX.Element {
  const [isShown, setShown] = useState(false);
  const { id } = request;
  return (
    <>
      <div class="scroll padded" tabIndex={0} role="group" aria-label="The request">
        <Reading request={request} shown={() => setShown(true)} />
      </div>
      <div class="answer">
        <p class="quiet">
          {isAllowed
            ? "If the agent tries this exact call again within a day, it runs once."
            : "This ran out of time, and did not run. You can allow this exact call once, for the agent’s next try."}
        </p>
        <div class="buttons">
          <Button does={() => call("dismiss_missed", { id })}>{isAllowed ? "Take it back" : "Dismiss"}</Button>
          <p class="grow quiet late">{!isShown && !isAllowed && "Scroll to the end to allow it"}</p>
          {!isAllowed && (
            <AllowButton look="primary" content="" isHeld={!isShown} does={() => call("allow_on_retry", { id })}>
              Allow on retry
            </AllowButton>
          )}
        </div>
      </div>
    </>
  );
}

export function OneRequest({ row }: { row: RequestRow }): JSX.Element | null {
  const request = useLoad(() => call("request", { id: row.id }), []);
  if (request.fault?.code === "not_waiting") return null;
  const isWaiting = row.state === "waiting" || row.state === "admin";
  return (
    <Await loaded={request}>
      {(value) =>
        isWaiting ? (
          <Answering request={value} />
        ) : (
          <Retrying request={value} isAllowed={row.state === "allowed_on_retry"} />
        )
      }
    </Await>
  );
}

function OneOfSeveral({ row, shown }: { row: RequestRow; shown: () => void }): JSX.Element {
  const request = useLoad(() => call("request", { id: row.id }), []);
  return <Await loaded={request}>{(value) => <Reading request={value} shown={shown} />}</Await>;
}

export function SeveralRequests({ rows, clear }: { rows: RequestRow[]; clear: () => void }): JSX.Element {
  const [shown, setShown] = useState<string[]>([]);
  const [reason, setReason] = useState("");
  const unread = rows.filter((row) => !shown.includes(row.version)).length;
  const ids = rows.map((row) => row.id);
  const answer = (choice: string) => () =>
    call("answer", {
      ids,
      reply: {
        choice,
        reason: choice === "deny" ? reason : "",
        edited: null,
        picks: [],
        memory: AS_PROPOSED,
        remember_denial: false,
      },
    });
  return (
    <>
      <div class="scroll padded" tabIndex={0} role="group" aria-label="The selected requests">
        {rows.map((row) => (
          <OneOfSeveral key={row.version} row={row} shown={() => setShown((before) => [...before, row.version])} />
        ))}
      </div>
      <div class="answer">
        <Input
          label="Tell the agents what to do instead"
          hint="Tell the agents what to do instead (sent with Deny)"
          value={reason}
          set={setReason}
        />
        <div class="buttons">
          <Button look="danger" does={answer("deny")}>{`Deny all ${rows.length}`}</Button>
          <p class="grow quiet" role="status">
            {unread > 0 && `Scroll to see ${count(unread, "more request")}`}
          </p>
          <button onClick={clear}>Clear selection</button>
          <AllowButton
            look="primary"
            content={rows.map((row) => row.version).join()}
            isHeld={unread > 0}
            does={answer("once")}
          >
            {`Allow all ${rows.length} once`}
          </AllowButton>
        </div>
      </div>
    </>
  );
}
