// The shapes that every page is made of.

import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

import type { Loaded } from "../api";
import { sentence } from "../words";
import { Icon, type IconName } from "./icons";

interface Holding {
  children?: ComponentChildren;
}

/** The app's messages are worded for a terminal too, where a command to type is between backticks. */
export function Prose({ text }: { text: string }): JSX.Element {
  const pieces = text.split(/`(countersign[^`]*|[\w.]+)`/);
  return <>{pieces.map((piece, at) => (at % 2 === 1 ? <code key={at}>{piece}</code> : piece))}</>;
}

export function Header({ title, children }: Holding & { title: string }): JSX.Element {
  return (
    <header class="page-header">
      <h1 id="title">{title}</h1>
      {children}
    </header>
  );
}

export function Sheet({ children }: Holding): JSX.Element {
  return (
    <div class="scroll">
      <div class="sheet">{children}</div>
    </div>
  );
}

export function Section(props: Holding & { title: string; about?: string; action?: JSX.Element }): JSX.Element {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <div class="section-header">
        <div class="grow">
          <h2 id={id}>{props.title}</h2>
          {props.about && <p class="quiet">{props.about}</p>}
        </div>
        {props.action}
      </div>
      {props.children}
    </section>
  );
}

/** One line of a card: what it is, the small print, and its controls. */
export function Row(
  props: Holding & { lead?: JSX.Element; title: ComponentChildren; about?: ComponentChildren },
): JSX.Element {
  return (
    <li class="row">
      {props.lead}
      <div class="grow">
        <div class="row-title">{props.title}</div>
        {props.about && (
          <div class="quiet">{typeof props.about === "string" ? <Prose text={props.about} /> : props.about}</div>
        )}
      </div>
      {props.children}
    </li>
  );
}

export function Empty({ icon, title, children }: Holding & { icon: IconName; title: string }): JSX.Element {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      <div class="quiet">{children}</div>
    </div>
  );
}

/** Draws what was loaded, or why it could not be. */
export function Await<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (value: T) => ComponentChildren;
}): JSX.Element {
  if (loaded.fault) {
    return (
      <div class="problem" role="alert">
        <Icon name="warning" />
        <p class="grow">
          <Prose text={sentence(loaded.fault.message)} />
        </p>
        <button onClick={loaded.retry}>Try again</button>
      </div>
    );
  }
  return loaded.value === undefined ? <p class="loading">Loading…</p> : <>{children(loaded.value)}</>;
}

export function Modal({ title, close, children }: Holding & { title: string; close: () => void }): JSX.Element {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      dialog.current?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onCancel={close}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

export function joined(...pieces: (string | false | null | undefined)[]): string {
  return pieces.filter(Boolean).join(" · ");
}
