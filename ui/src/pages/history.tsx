import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { EntryPage, Facets, Query } from "../generated";
import { DayChart } from "../parts/chart";
import { options, Search, Select, type Option } from "../parts/controls";
import { Await, Empty, Header } from "../parts/layout";
import { EntryList } from "./entries";
import { EntryPane } from "./entry";

const EVERYTHING: Query = {
  search: "",
  days: null,
  project: null,
  agent: null,
  server: null,
  tool: null,
  outcome: null,
  conversation: null,
  rule: null,
};
const PERIODS = options<number | null>(
  [null, "Any time"],
  [1, "Today"],
  [7, "Last 7 days"],
  [30, "Last 30 days"],
  [90, "Last 90 days"],
);
const CHARTED_DAYS = 30;
const NO_FACETS: Facets = { projects: [], agents: [], servers: [], tools: [], outcomes: [] };

function Filters({ query, set }: { query: Query; set: (query: Query) => void }): JSX.Element {
  const facets = useLoad(() => call("facets", {}), [useApp().status.history]).value ?? NO_FACETS;
  const filter = (key: "project" | "agent" | "server" | "tool" | "outcome", among: Option<string>[]): JSX.Element => (
    <Select<string | null>
      label={`Filter by ${key}`}
      value={query[key]}
      among={[{ value: null, label: `Any ${key}` }, ...among]}
      set={(value) => set({ ...query, [key]: value })}
    />
  );
  return (
    <div class="filters">
      <Select label="Filter by time" value={query.days} among={PERIODS} set={(days) => set({ ...query, days })} />
      {filter("outcome", facets.outcomes)}
      {filter("project", facets.projects)}
      {filter("agent", facets.agents)}
      {filter("server", facets.servers)}
      {filter("tool", facets.tools)}
    </div>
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
      <button onClick={() => setQuery(EVERYTHING)}>Clear the filters</button>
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
        <Search label="Search history" value={query.search} set={(search) => setQuery({ ...query, search })} />
      </Header>
      <Filters query={query} set={setQuery} />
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
                  follow={(conversation) => setQuery({ ...EVERYTHING, conversation })}
                />
              )}
            </div>
          );
        }}
      </Await>
    </>
  );
}
