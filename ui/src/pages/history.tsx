import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { EntryPage, Facets, Query } from "../generated";
import { DayChart } from "../parts/chart";
import { Button, Input, options, Search, Select, type Option } from "../parts/controls";
import { Await, Empty, Header } from "../parts/layout";
import { EntryList } from "./entries";
import { EntryPane } from "./entry";

const EVERYTHING: Query = {
  search: "",
  days: null,
  from: null,
  to: null,
  invite: null,
  project: null,
  agent: null,
  server: null,
  tool: null,
  outcome: null,
  conversation: null,
  rule: null,
};
type Period = Pick<Query, "days" | "from" | "to">;
const ANY_TIME: Period = { days: null, from: null, to: null };
const YESTERDAY: Period = { days: null, from: "yesterday", to: "yesterday" };
const DATES: Period = { ...ANY_TIME };
const PERIODS = options<Period>(
  [ANY_TIME, "Any time"],
  [{ ...ANY_TIME, days: 1 }, "Today"],
  [YESTERDAY, "Yesterday"],
  [{ ...ANY_TIME, days: 7 }, "Last 7 days"],
  [{ ...ANY_TIME, days: 30 }, "Last 30 days"],
  [{ ...ANY_TIME, days: 90 }, "Last 90 days"],
  [DATES, "Between dates…"],
);
const CHARTED_DAYS = 30;
const NO_FACETS: Facets = { invites: [], projects: [], agents: [], servers: [], tools: [], outcomes: [] };

/** A date counts once it is typed in full. */
function DateInput({ label, set }: { label: string; set: (date: string | null) => void }): JSX.Element {
  const [text, setText] = useState("");
  const type = (typed: string): void => {
    setText(typed);
    set(/^\d{4}-\d\d-\d\d$/.test(typed.trim()) ? typed.trim() : null);
  };
  return <Input label={label} hint={`${label}, as 2026-01-31`} value={text} set={type} />;
}

function Filters({ query, set }: { query: Query; set: (query: Query) => void }): JSX.Element {
  const facets = useLoad(() => call("facets", {}), [useApp().status.history]).value ?? NO_FACETS;
  const [period, setPeriod] = useState(ANY_TIME);
  const choose = (chosen: Period): void => {
    setPeriod(chosen);
    set({ ...query, ...chosen });
  };
  const filter = (
    key: "invite" | "project" | "agent" | "server" | "tool" | "outcome",
    among: Option<string>[],
  ): JSX.Element => (
    <Select<string | null>
      label={`Filter by ${key}`}
      value={query[key]}
      among={[{ value: null, label: `Any ${key}` }, ...among]}
      set={(value) => set({ ...query, [key]: value })}
    />
  );
  return (
    <>
      <div class="filters">
        <Select label="Filter by time" value={period} among={PERIODS} set={choose} />
        {filter("outcome", facets.outcomes)}
        {filter("invite", facets.invites)}
        {filter("project", facets.projects)}
        {filter("agent", facets.agents)}
        {filter("server", facets.servers)}
        {filter("tool", facets.tools)}
      </div>
      {period === DATES && (
        <div class="filters">
          <DateInput label="First day" set={(from) => set({ ...query, from })} />
          <DateInput label="Last day" set={(to) => set({ ...query, to })} />
        </div>
      )}
    </>
  );
}

/** The newest page is loaded again at each change, and laid over the older ones that the person has scrolled to. */
function useEntries(query: Query): [ReturnType<typeof useLoad<EntryPage>>, () => void] {
  const revision = useApp().status.history;
  const [wanted, setWanted] = useState<number | null>(null);
  const held = useRef<{ query: Query; revision: number; page: EntryPage }>(undefined);
  const load = async (): Promise<EntryPage> => {
    let page = held.current?.query === query ? held.current.page : undefined;
    if (!page || held.current?.revision !== revision) {
      const newest = await call("history", { query, before: null });
      const overlap = page?.entries.findIndex((entry) => entry.position === newest.entries.at(-1)?.position) ?? -1;
      page =
        page && overlap >= 0 && newest.next !== null
          ? { entries: [...newest.entries, ...page.entries.slice(overlap + 1)], next: page.next }
          : newest;
    }
    if (wanted !== null && page.next === wanted) {
      const older = await call("history", { query, before: wanted });
      page = { entries: [...page.entries, ...older.entries], next: older.next };
    }
    held.current = { query, revision, page };
    return page;
  };
  const loaded = useLoad(load, [query, revision, wanted]);
  return [loaded, () => setWanted(loaded.value?.next ?? null)];
}

export function HistoryPage(): JSX.Element {
  const { status, place, go } = useApp();
  const [query, setQuery] = useState({ ...EVERYTHING, rule: place.rule?.id ?? null });
  // The filters are made anew with the query, so that none shows a time that no longer holds.
  const [restarts, setRestarts] = useState(0);
  const restart = (fresh: Query): void => {
    setQuery(fresh);
    setRestarts(restarts + 1);
  };
  const [openAt, setOpenAt] = useState<number>();
  const [entries, loadMore] = useEntries(query);
  const chart = useLoad(
    () => call("chart", { days: Math.max(query.days ?? CHARTED_DAYS, 7) }),
    [query.days, status.history],
  ).value;
  // The chart counts every call, so it would mislead beside a narrower list.
  const isCharted = JSON.stringify({ ...query, days: null }) === JSON.stringify(EVERYTHING);
  const isFiltered = JSON.stringify(query) !== JSON.stringify(EVERYTHING);
  const nothing = isFiltered ? (
    <Empty icon="search" title="No calls match">
      <p>Try fewer words, or a longer time.</p>
      <button onClick={() => restart(EVERYTHING)}>Clear the filters</button>
    </Empty>
  ) : (
    <Empty icon="history" title="No calls yet">
      <p>Every call of a gated agent is listed here, with who or which rule decided.</p>
      <button onClick={() => go("start")}>Gate an agent</button>
    </Empty>
  );
  return (
    <>
      <Header title="History">
        <span class="grow" />
        <Button does={() => call("export_history", { query }).then((message) => ({ message }))}>Export</Button>
        <Search label="Search history" value={query.search} set={(search) => setQuery({ ...query, search })} />
      </Header>
      <Filters key={restarts} query={query} set={setQuery} />
      {(query.conversation ?? query.rule) !== null && (
        <div class="banner">
          <p class="grow">
            {query.rule === null
              ? "One conversation, newest first"
              : `The calls of the rule: ${place.rule?.words ?? ""}`}
          </p>
          <button onClick={() => setQuery({ ...query, conversation: null, rule: null })}>Show all calls</button>
        </div>
      )}
      <Await loaded={entries}>
        {(page) => {
          const open = page.entries.find((entry) => entry.position === openAt);
          if (page.entries.length === 0) return nothing;
          return (
            <div class="split">
              <div class="entries">
                {chart && isCharted && <DayChart days={chart} />}
                <EntryList page={page} query={query} open={open} setOpen={setOpenAt} loadMore={loadMore} />
              </div>
              {open?.id && (
                <EntryPane
                  key={open.id}
                  id={open.id}
                  row={open}
                  close={() => setOpenAt(undefined)}
                  follow={(conversation) => restart({ ...EVERYTHING, conversation })}
                />
              )}
            </div>
          );
        }}
      </Await>
    </>
  );
}
