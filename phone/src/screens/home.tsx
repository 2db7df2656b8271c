// What waits, what finished, what was missed, and Stop everything.

import type { ComponentChildren, JSX } from "preact";
import { useId, useState } from "preact/hooks";

import { Icon, Logo, type IconName } from "../../../ui/src/parts/icons";
import { DAY, moment, useTimeLeft } from "../../../ui/src/words";
import { session } from "../app";
import type { Ended, Listed, Waiting } from "../core";
import { go } from "../places";
import { isStopped, state, STOP, unanswered, type Given } from "../state";
import { takeUpdate } from "../updates";
import { Button, Sheet } from "./controls";
import { Banner, Offline, Title } from "./frame";
import { Ringing } from "./settings";

const FIRST_ROWS = 5;

export const LOOKS: Record<Ended["outcome"], [tone: string, icon: IconName]> = {
  allowed: ["allowed", "check"],
  denied: ["denied", "cross"],
  unanswered: ["asked", "history"],
  unreachable: ["asked", "history"],
  cancelled: ["", "dash"],
  failed: ["denied", "warning"],
  finished: ["", "check"],
  broke: ["denied", "warning"],
};

export function progress({ label, isSent, fault }: Given): string {
  if (isSent) return `“${label}” is sent, and waits for the agent`;
  if (fault !== undefined) return `“${label}” is not sent: ${fault}`;
  return state.link === "online" ? `Sending “${label}”…` : `“${label}” is not sent yet. Keep the app open`;
}

function Row(props: {
  one: Listed;
  look: [string, IconName];
  aside: string;
  children?: ComponentChildren;
}): JSX.Element {
  const { one, look, aside, children } = props;
  return (
    <li>
      <button class="row" onClick={() => go({ page: "one", key: one.key })}>
        <span class={`mark ${look[0]}`}>
          <Icon name={look[1]} />
        </span>
        <span class="grow">
          <span class="summary">{one.summary}</span>
          <span class="quiet asker">{one.asker}</span>
          <span class="quiet">
            {children}
            {aside}
          </span>
        </span>
      </button>
    </li>
  );
}

function WaitingRow({ one }: { one: Waiting }): JSX.Element {
  const [given, left] = [state.given[one.key], useTimeLeft(one.deadline)];
  if (!given) return <Row one={one} look={["waits", "question"]} aside={left} />;
  return <Row one={one} look={given.isSent ? ["", "check"] : ["asked", "warning"]} aside={progress(given)} />;
}

function Group({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <h2 id={id}>{title}</h2>
      <ul class="card">{children}</ul>
    </section>
  );
}

function Past({ title, outcomes }: { title: string; outcomes: Ended["outcome"][] }): JSX.Element | null {
  const [isWhole, setWhole] = useState(false);
  const all = state.ended.filter(({ outcome, at }) => outcomes.includes(outcome) && at > Date.now() - 2 * DAY * 1000);
  if (all.length === 0) return null;
  return (
    <Group title={title}>
      {all.slice(0, isWhole ? undefined : FIRST_ROWS).map((one) => (
        <Row key={one.key} one={one} look={LOOKS[one.outcome]} aside={`${moment(one.at)} · ${one.words}`} />
      ))}
      {!isWhole && all.length > FIRST_ROWS && (
        <li>
          <button class="plain wide" onClick={() => setWhole(true)}>{`Show all ${all.length}`}</button>
        </li>
      )}
    </Group>
  );
}

function Unreached(): JSX.Element {
  const { computers = [], unreached = [] } = state.standing ?? {};
  const names = [`agents on ${computers.join(", ")}`, ...unreached].join(", and ");
  return <p>{`It reaches ${names} only once a computer is connected.`}</p>;
}

function Stopping(): JSX.Element {
  const [stop, isHeard] = [state.given[STOP], state.standing?.is_stopped];
  return (
    <div role="status">
      {stop ? (
        <Banner tone="asked" icon="warning" title="Not stopped yet">
          <p>{progress(stop)}</p>
        </Banner>
      ) : (
        isStopped() && (
          <Banner tone="denied" icon="stop" title={isHeard ? "Everything is stopped" : "Your sandboxes are stopped"}>
            <p>Their calls are refused until you resume on a computer.</p>
            {!isHeard && <Unreached />}
          </Banner>
        )
      )}
    </div>
  );
}

function StopButton(): JSX.Element {
  const [isAsking, setAsking] = useState(false);
  const close = (): void => setAsking(false);
  return (
    <>
      <button class="danger" onClick={() => setAsking(true)}>
        <Icon name="stop" />
        Stop everything
      </button>
      {isAsking && (
        <Sheet title="Stop every agent?" close={close}>
          <p>Every call is refused, and so are those that wait. Only a computer can resume.</p>
          <Unreached />
          <Button look="danger" does={() => session().stopEverything().then(close)}>
            Stop now
          </Button>
          <button onClick={close}>Cancel</button>
        </Sheet>
      )}
    </>
  );
}

function Nothing(): JSX.Element | null {
  const { link, receiving } = state;
  if (link === "offline") return null;
  const isLooking = link === "connecting" || receiving > 0;
  return (
    <div class="empty">
      <span class={`mark ${isLooking ? "" : "allowed"}`}>
        <Icon name={isLooking ? "cloud" : "check"} />
      </span>
      <p>{isLooking ? "Looking for requests…" : "Nothing is waiting"}</p>
    </div>
  );
}

export function Home(): JSX.Element {
  const { waiting, receiving, hasUpdate } = state;
  const open = unanswered();
  const [first] = open;
  return (
    <>
      <header>
        <Logo />
        <Title>Countersign</Title>
        <button class="plain round" aria-label="Settings" onClick={() => go({ page: "settings" })}>
          <Icon name="settings" />
        </button>
      </header>
      <main class="stack" tabIndex={0}>
        <Offline />
        <Stopping />
        <p class="unseen" role="status">
          {open.length > 0 && `${open.length} waiting`}
        </p>
        {receiving > 0 && <p class="quiet">{`Receiving a large request: ${(receiving / 1e6).toFixed(1)} MB`}</p>}
        {waiting.length === 0 ? (
          <Nothing />
        ) : (
          <Group title="Waiting">
            {waiting.map((one) => (
              <WaitingRow key={one.key} one={one} />
            ))}
          </Group>
        )}
        <Ringing />
        {hasUpdate && (
          <Banner icon="start" title="A new version is ready">
            <button onClick={takeUpdate}>Update</button>
          </Banner>
        )}
        <Past title="Finished" outcomes={["finished", "broke"]} />
        <Past title="Missed" outcomes={["unanswered", "unreachable"]} />
        <Past title="Earlier" outcomes={["allowed", "denied", "cancelled", "failed"]} />
      </main>
      <footer>
        <div class="buttons">
          <StopButton />
          {first && (
            <button class="primary" onClick={() => go({ page: "one", key: first.key })}>
              {open.length > 1 ? `Review ${open.length}` : "Review"}
            </button>
          )}
        </div>
      </footer>
    </>
  );
}
