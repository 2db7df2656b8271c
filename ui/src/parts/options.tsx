// The options of an agent's questions: a row of them for each.

import type { JSX } from "preact";

export interface OptionRow {
  title: string;
  is_multiple: boolean;
  options: string[];
}

interface Props {
  rows: OptionRow[];
  picks: number[][];
  set: (picks: number[][]) => void;
}

export function Options({ rows, picks, set }: Props): JSX.Element {
  const toggle = (row: number, option: number, isMultiple: boolean): void => {
    const before = picks[row] ?? [];
    const others = isMultiple ? before.filter((other) => other !== option) : [];
    const after = before.includes(option) ? others : [...others, option].sort();
    set(rows.map((_, at) => (at === row ? after : (picks[at] ?? []))));
  };
  return (
    <>
      {rows.map(({ title, is_multiple, options }, row) => (
        <div key={row} class="line wrap" role="group" aria-label={title}>
          <span class="quiet option-title">{title}</span>
          {options.map((label, option) => (
            <label key={option} class="check">
              <input
                type={is_multiple ? "checkbox" : "radio"}
                name={`question-${row}`}
                checked={picks[row]?.includes(option) === true}
                onClick={() => toggle(row, option, is_multiple)}
              />
              {label}
            </label>
          ))}
        </div>
      ))}
    </>
  );
}
