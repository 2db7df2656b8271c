import { invoke } from "@tauri-apps/api/core";
import { render, type JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

import type { HistoryRow, Overview, WaitingRow } from "./generated";

const RETRY_MS = 2000;

/** Follows the app's state. Each call returns only when something has changed. */
function useOverview(): [Overview | undefined, string | undefined] {
  const [overview, setOverview] = useState<Overview>();
  const [problem, setProblem] = useState<string>();
  useEffect(() => {
    const follow = (seen: string | null): void => {
      invoke<Overview>("overview", { seen }).then(
        (next) => {
          setOverview(next);
          setProblem(undefined);
          follow(next.revision);
        },
        (error: unknown) => {
          setProblem(String(error));
          setTimeout(follow, RETRY_MS, null);
        },
      );
    };
    follow(null);
  }, []);
  return [overview, problem];
}

function Waiting({ rows }: { rows: WaitingRow[] }): JSX.Element {
  if (rows.length === 0) return <p class="empty">Nothing is waiting for you.</p>;
  return (
    <ul>
      {rows.map((row) => (
        <li key={row.id}>
          <div class="call">
            <code>{row.summary}</code>
            <small>
              {row.asker} · until {row.until}
            </small>
          </div>
          <button onClick={() => void invoke("review", { id: row.id })}>Review</button>
        </li>
      ))}
    </ul>
  );
}

function History({ rows }: { rows: HistoryRow[] }): JSX.Element {
  if (rows.length === 0) {
    return (
      <p class="empty">
        No calls yet. Run <code>countersign install claude</code> to hold an agent’s calls here.
      </p>
    );
  }
  return (
    <ul>
      {rows.map((row) => (
        <li key={row.id}>
          <span class={`outcome ${row.outcome}`}>{row.outcome}</span>
          <div class="call">
            <code>{row.summary}</code>
            <small>{row.asker}</small>
            <small>{row.explanation}</small>
          </div>
          <time>{row.time}</time>
        </li>
      ))}
    </ul>
  );
}

function App(): JSX.Element {
  const [overview, problem] = useOverview();
  return (
    <>
      <header>
        <h1>Countersign</h1>
        <p role="status" class={overview?.connected ? "connected" : "offline"}>
          {overview?.connection}
        </p>
        <button onClick={() => void invoke("quit")}>Quit</button>
      </header>
      <main>
        {problem && <p role="alert">{problem}</p>}
        {overview && (
          <>
            <h2>Waiting</h2>
            <Waiting rows={overview.waiting} />
            <h2>History</h2>
            <History rows={overview.history} />
          </>
        )}
      </main>
    </>
  );
}

render(<App />, document.body);
