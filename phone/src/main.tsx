import { render, type JSX } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";

import { sentence } from "../../ui/src/words";
import { start } from "./app";
import { usePlace } from "./places";
import { Notice, Plain } from "./screens/frame";
import { Home } from "./screens/home";
import { Confirming, Pairing } from "./screens/pairing";
import { OneEnded, OneRequest } from "./screens/request";
import { Settings } from "./screens/settings";
import { messageOf, state, unanswered, useFollowedState } from "./state";
import { takeUpdate } from "./updates";

function Paired(): JSX.Element {
  const place = usePlace();
  const count = unanswered().length;
  useEffect(() => {
    if ("setAppBadge" in navigator) navigator.setAppBadge(count).catch(() => undefined);
  }, [count]);
  useEffect(() => {
    const leave = (): void => {
      if (document.hidden && state.hasUpdate && place.page === "home" && state.waiting.length === 0) takeUpdate();
    };
    document.addEventListener("visibilitychange", leave);
    return () => document.removeEventListener("visibilitychange", leave);
  }, [place]);

  if (place.page === "settings") return <Settings />;
  const key = place.page === "one" ? place.key : undefined;
  const waiting = state.waiting.find((one) => one.key === key);
  if (waiting) return <OneRequest key={key} request={waiting} />;
  const ended = state.ended.find((one) => one.key === key);
  return ended ? <OneEnded key={key} ended={ended} /> : <Home />;
}

function Halted({ title, words, again }: { title: string; words: string; again: string }): JSX.Element {
  return (
    <Plain title={title} actions={<button onClick={() => location.reload()}>{again}</button>}>
      <p>{words}</p>
    </Plain>
  );
}

function Screen(): JSX.Element | null {
  const [thrown] = useErrorBoundary() as [unknown, unknown];
  const stage = thrown ? { name: "broken" as const, why: messageOf(thrown) } : state.stage;
  switch (stage.name) {
    case "starting":
      return null;
    case "unpaired":
      return <Pairing since={stage.since} />;
    case "confirming":
      return <Confirming isIntroduced={stage.isIntroduced} />;
    case "paired":
      return <Paired />;
    case "elsewhere":
      return <Halted title="Open in another window" words="Countersign runs in one at a time." again="Use it here" />;
    case "broken":
      return <Halted title="Countersign cannot go on" words={`${sentence(stage.why)}.`} again="Start again" />;
  }
}

function App(): JSX.Element {
  useFollowedState();
  return (
    <>
      <Screen />
      <Notice />
    </>
  );
}

start();
render(<App />, document.body);
