// What every screen has: a title, how the phone stands with the relay, and its actions at the foot.

import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";

import { Icon, Logo, type IconName } from "../../../ui/src/parts/icons";
import { sentence } from "../../../ui/src/words";
import { goHome } from "../places";
import { state, update } from "../state";

const NOTICE_MS = 4000;

export function Glyph({ path }: { path: string }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={path} />
    </svg>
  );
}

/** A screen reader begins each screen here. */
export function Title({ children }: { children: ComponentChildren }): JSX.Element {
  const title = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => title.current?.focus({ preventScroll: true }), []);
  return (
    <h1 ref={title} tabIndex={-1}>
      {children}
    </h1>
  );
}

export function Bar({ children }: { children?: ComponentChildren }): JSX.Element {
  return (
    <header>
      <button class="plain back" onClick={goHome}>
        <Glyph path="M12.5 4l-6 6 6 6" />
        Back
      </button>
      {children}
    </header>
  );
}

export function Banner(props: {
  tone?: string;
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}): JSX.Element {
  return (
    <div class={`banner ${props.tone ?? ""}`}>
      <Icon name={props.icon} />
      <div class="grow">
        <strong>{props.title}</strong>
        {props.children}
      </div>
    </div>
  );
}

export function Offline(): JSX.Element {
  const { link, refusal, standing } = state;
  const why = refusal ?? `this phone cannot reach ${standing ? new URL(standing.relay).host : "the relay"}`;
  return (
    <div role="status">
      {link === "offline" && (
        <Banner tone="asked" icon="warning" title="Offline">
          <p>{`${sentence(why)}. Nothing new arrives, and nothing is sent.`}</p>
        </Banner>
      )}
    </div>
  );
}

/** A screen of a few words. */
export function Plain(props: { title: string; children: ComponentChildren; actions: ComponentChildren }): JSX.Element {
  return (
    <>
      <main class="stack plain" tabIndex={0}>
        <Logo />
        <Title>{props.title}</Title>
        {props.children}
      </main>
      <footer class="stack">{props.actions}</footer>
    </>
  );
}

export function Notice(): JSX.Element {
  const { notice } = state;
  useEffect(() => {
    const timer = notice && setTimeout(update, notice.isFault ? 2 * NOTICE_MS : NOTICE_MS, { notice: undefined });
    return () => clearTimeout(timer);
  }, [notice]);
  return (
    <aside class="notice" aria-live="polite" aria-label="Notices">
      {notice && !(notice.isForTheList && history.state !== null) && (
        <p class={notice.isFault ? "fault" : undefined}>{sentence(notice.words)}</p>
      )}
    </aside>
  );
}
