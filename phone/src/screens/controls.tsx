// Buttons that a thumb cannot press by mistake.

import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import { useArmed } from "../../../ui/src/parts/arming";
import { sentence } from "../../../ui/src/words";
import { state, tellFault } from "../state";
import { Banner } from "./frame";

interface ButtonProps {
  children: ComponentChildren;
  does: () => Promise<void>;
  look?: "primary" | "danger" | "plain";
  isHeld?: boolean;
}

/** A press counts only if it both began and ended while the button was ready. */
export function Button({ children, does, look, isHeld }: ButtonProps): JSX.Element {
  const [isBusy, setBusy] = useState(false);
  const isInert = isBusy || isHeld === true;
  const wasInertAtPress = useRef(false);
  const onClick = (): void => {
    const counts = !isInert && !wasInertAtPress.current;
    wasInertAtPress.current = false;
    if (!counts) return;
    setBusy(true);
    does()
      .catch(tellFault)
      .finally(() => setBusy(false));
  };
  return (
    <button
      type="button"
      class={look}
      aria-disabled={isInert}
      onPointerDown={() => (wasInertAtPress.current = isInert)}
      onKeyDown={(event) => (wasInertAtPress.current = isInert || event.repeat)}
      onClick={onClick}
    >
      {children}
    </button>
  );
}

/** `content` names everything whose change could move it or change its meaning. */
export function AnswerButton({
  delay,
  content,
  ...props
}: ButtonProps & { delay: number; content: string }): JSX.Element {
  const isArmed = useArmed(delay, `${String(props.isHeld)} ${content}`, ["resize"]);
  return <Button {...props} isHeld={props.isHeld === true || !isArmed} />;
}

/** Rises from the foot of the screen, where a thumb is. */
export function Sheet(props: { title: string; close: () => void; children: ComponentChildren }): JSX.Element {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    const [shown, before] = [dialog.current, document.activeElement];
    shown?.showModal();
    shown?.querySelector("h2")?.focus();
    return () => {
      shown?.close();
      if (before instanceof HTMLElement) before.focus();
    };
  }, []);
  const onClick = (event: MouseEvent): void => {
    if (event.target === dialog.current) props.close();
  };
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={props.close} onClick={onClick}>
      <div class="stack">
        <h2 id={id} tabIndex={-1}>
          {props.title}
        </h2>
        <div role="alert">
          {state.notice?.isFault && <Banner tone="denied" icon="warning" title={sentence(state.notice.words)} />}
        </div>
        {props.children}
      </div>
    </dialog>
  );
}

export function Options(props: {
  title: string;
  labels: string[];
  picked: number[];
  isMultiple?: boolean;
  set: (picked: number[]) => void;
}): JSX.Element {
  const { title, labels, picked, isMultiple, set } = props;
  const name = useId();
  const toggled = (at: number): number[] =>
    picked.includes(at) ? picked.filter((one) => one !== at) : [...picked, at];
  return (
    <fieldset>
      <legend>{title}</legend>
      <div class="card">
        {labels.map((label, at) => (
          <label key={at} class="option">
            <input
              type={isMultiple ? "checkbox" : "radio"}
              name={name}
              checked={picked.includes(at)}
              onChange={() => set(isMultiple ? toggled(at) : [at])}
            />
            <span>{label}</span>
          </label>
        ))}
      </div>
    </fieldset>
  );
}
