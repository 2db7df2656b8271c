import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { useAction, useApp, type Notice } from "../api";
import { useArmed } from "./arming";
import { Modal } from "./layout";

interface ButtonProps {
  children: ComponentChildren;
  does: () => Promise<Notice | null | undefined>;
  /** For a screen reader, where several buttons have the same words. */
  label?: string;
  look?: "primary" | "danger" | "plain";
  isHeld?: boolean;
  /** The letter that presses it with Alt, or on macOS with Option and Command. */
  altKey?: string;
}

const IS_MAC = navigator.userAgent.includes("Macintosh");

/** It stays in the tab order while it is inert, so that the keyboard is not lost. */
export function Button({ children, does, label, look, isHeld, altKey }: ButtonProps): JSX.Element {
  const [run, isBusy] = useAction();
  const isInert = isBusy || isHeld === true;
  const wasInertAtPress = useRef(false);
  const press = (): void => {
    wasInertAtPress.current = isInert;
  };
  // A stray click must not leave the keyboard here, where a later Enter would answer.
  const onMouseDown = (event: MouseEvent): void => {
    press();
    if (isInert) event.preventDefault();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!event.repeat) press();
    else if (event.key === "Enter") event.preventDefault();
  };
  // The second half of a double click would land on whatever has taken this place.
  const onClick = (event: MouseEvent): void => {
    if (!isInert && !wasInertAtPress.current && event.detail < 2) run(does);
    wasInertAtPress.current = false;
  };
  useLayoutEffect(() => {
    if (altKey === undefined) return;
    const onKey = (event: KeyboardEvent): void => {
      const hasModifier = event.altKey && event.metaKey === IS_MAC && !event.ctrlKey && !event.shiftKey;
      const isKey = IS_MAC ? event.code === `Key${altKey}` : event.key.toUpperCase() === altKey;
      if (!hasModifier || !isKey || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      // A key that is held would answer each request in turn.
      if (!isInert && !event.repeat) run(does);
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
  return (
    <button
      type="button"
      title={altKey && `${IS_MAC ? "⌥⌘" : "Alt+"}${altKey}`}
      aria-keyshortcuts={altKey && `${IS_MAC ? "Alt+Meta" : "Alt"}+${altKey}`}
      class={look}
      aria-label={label}
      aria-disabled={isInert}
      onMouseDown={onMouseDown}
      onKeyDown={onKeyDown}
      onClick={onClick}
    >
      {children}
    </button>
  );
}

/** A button that lets something through. `content` names everything whose change could move it or change its meaning. */
export function AllowButton({ content, ...props }: ButtonProps & { content: string }): JSX.Element {
  const isArmed = useArmed(useApp().status.arming_ms, `${String(props.isHeld)} ${content}`);
  return <Button {...props} isHeld={props.isHeld === true || !isArmed} />;
}

/** For what cannot be undone. */
export function Confirmed(props: {
  verb: string;
  what: string;
  warning: string;
  does: () => Promise<null>;
}): JSX.Element {
  const [isAsking, setAsking] = useState(false);
  const close = (): void => setAsking(false);
  const does = (): Promise<null> => {
    close();
    return props.does();
  };
  return (
    <>
      <button class="plain" aria-label={`${props.verb} ${props.what}`} onClick={() => setAsking(true)}>
        {props.verb}
      </button>
      {isAsking && (
        <Modal title={`${props.verb} ${props.what}?`} close={close}>
          <p>{props.warning}</p>
          <div class="buttons">
            <button onClick={close}>Cancel</button>
            <Button look="danger" does={does}>
              {props.verb}
            </Button>
          </div>
        </Modal>
      )}
    </>
  );
}

export function Switch({
  label,
  on,
  set,
}: {
  label: string;
  on: boolean;
  set: (on: boolean) => Promise<null>;
}): JSX.Element {
  const [run] = useAction();
  return (
    <button class="switch" role="switch" aria-checked={on} aria-label={label} onClick={() => run(() => set(!on))} />
  );
}

export interface Option<T> {
  value: T;
  label: string;
}

export function options<T>(...pairs: [T, string][]): Option<T>[] {
  return pairs.map(([value, label]) => ({ value, label }));
}

export function Select<T>(props: {
  label: string;
  value: T;
  among: Option<T>[];
  set: (value: T) => void;
  isFixed?: boolean;
}): JSX.Element {
  const onChange = (event: { currentTarget: HTMLSelectElement }): void => {
    const chosen = props.among[event.currentTarget.selectedIndex];
    if (chosen) props.set(chosen.value);
  };
  const index = Math.max(
    0,
    props.among.findIndex((option) => option.value === props.value),
  );
  return (
    <span class="select">
      <select aria-label={props.label} value={index} disabled={props.isFixed} onChange={onChange}>
        {props.among.map((option, at) => (
          <option key={at} value={at}>
            {option.label}
          </option>
        ))}
      </select>
    </span>
  );
}

interface InputProps {
  label: string;
  value: string;
  set: (value: string) => void;
  hint?: string;
  isCode?: boolean;
}

export function Input({ label, value, set, hint, isCode }: InputProps): JSX.Element {
  return (
    <input
      type="text"
      class={isCode ? "code" : undefined}
      aria-label={label}
      placeholder={hint}
      value={value}
      spellcheck={false}
      onInput={(event) => set(event.currentTarget.value)}
    />
  );
}

export function Search({ label, value, set }: InputProps): JSX.Element {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      spellcheck={false}
      onInput={(event) => set(event.currentTarget.value)}
    />
  );
}

export function Check({ label, on, set }: { label: string; on: boolean; set: (on: boolean) => void }): JSX.Element {
  return (
    <label class="check">
      <input type="checkbox" checked={on} onChange={(event) => set(event.currentTarget.checked)} />
      {label}
    </label>
  );
}

export function Labelled({ label, children }: { label: string; children: ComponentChildren }): JSX.Element {
  return (
    <label class="labelled">
      <span>{label}</span>
      {children}
    </label>
  );
}

export function submitting(work: () => void): (event: Event) => void {
  return (event) => {
    event.preventDefault();
    work();
  };
}
