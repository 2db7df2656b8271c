import type { JSX } from "preact";

import type { Day } from "../generated";
import { day, grouped } from "../words";

const SERIES = ["allowed", "asked", "denied"] as const;
const LEGEND = { allowed: "allowed at once", asked: "asked you", denied: "denied at once" };

const total = (one: Day): number => one.allowed + one.asked + one.denied;
const name = (one?: Day): string => (one ? day(new Date(`${one.date}T12:00`)) : "");
const words = (one: Day): string =>
  `${name(one)}: ${SERIES.map((series) => `${one[series]} ${LEGEND[series]}`).join(", ")}`;

export function DayChart({ days }: { days: Day[] }): JSX.Element {
  const most = Math.max(1, ...days.map(total));
  const busy = days.filter((one) => total(one) > 0);
  return (
    <figure class="chart">
      <figcaption>
        {SERIES.map((series) => (
          <span key={series} class={`legend ${series}`}>
            <strong>{grouped(days.reduce((sum, one) => sum + one[series], 0))}</strong> {LEGEND[series]}
          </span>
        ))}
        <span class="quiet span">Since {name(days[0])}</span>
      </figcaption>
      <div class="bars" role="img" aria-label={`Calls per day. ${busy.map(words).join("; ")}`}>
        {days.map((one) => (
          <div key={one.date} title={words(one)}>
            {SERIES.map(
              (series) =>
                one[series] > 0 && (
                  <div key={series} class={series} style={{ height: `${(100 * one[series]) / most}%` }} />
                ),
            )}
          </div>
        ))}
      </div>
    </figure>
  );
}
