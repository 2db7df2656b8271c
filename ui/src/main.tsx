import { render, type JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { AppContext, call, closeWindow, useFollowedStatus, type Notice, type PageName, type Place } from "./api";
import type { Status } from "./generated";
import { AccessPage } from "./pages/access";
import { ConversationsPage } from "./pages/conversations";
import { HistoryPage } from "./pages/history";
import { InboxPage } from "./pages/inbox";
import { RulesPage } from "./pages/rules";
import { SettingsPage } from "./pages/settings";
import { StartPage } from "./pages/start";
import { Banners, PAGES, Sidebar, Toast } from "./parts/frame";
import { Empty, Prose } from "./parts/layout";

const VIEWS: Record<PageName, () => JSX.Element> = {
  inbox: InboxPage,
  conversations: ConversationsPage,
  history: HistoryPage,
  rules: RulesPage,
  access: AccessPage,
  start: StartPage,
  settings: SettingsPage,
};

function Frame({ status }: { status: Status }): JSX.Element {
  const [place, setPlace] = useState<Place>({ page: status.is_set_up ? "inbox" : "start" });
  const [notice, tell] = useState<Notice>();
  const main = useRef<HTMLElement>(null);
  const go = (page: PageName, rule?: Place["rule"], request?: string): void => {
    setPlace({ page, rule, request });
    main.current?.focus();
  };
  // Before the first paint, so that no key is lost to a page that looks ready.
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (!(event.ctrlKey || event.metaKey) || event.altKey || document.querySelector("dialog[open]")) return;
      const wanted = PAGES.find((page) => page.key === event.key);
      if (wanted) go(wanted.name);
      else if (event.key === "f") document.querySelector<HTMLElement>("input[type=search]")?.focus();
      else if (event.key === "w") closeWindow();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  // The tray and a notification can ask for a page.
  useLayoutEffect(() => {
    const follow = (): void => void call("wants_conversations", {}).then((isWanted) => isWanted && go("conversations"));
    follow();
    addEventListener("summoned", follow);
    return () => removeEventListener("summoned", follow);
  }, []);
  const View = VIEWS[place.page];
  return (
    <AppContext.Provider value={{ status, place, go, tell }}>
      <Sidebar />
      <main ref={main} tabIndex={-1} aria-labelledby="title">
        <Banners />
        <View />
        <Toast notice={notice} dismiss={() => tell(undefined)} />
      </main>
    </AppContext.Provider>
  );
}

function App(): JSX.Element | null {
  const { status, fault } = useFollowedStatus();
  if (status) return <Frame status={status} />;
  if (!fault) return null;
  return (
    <main aria-live="assertive">
      <Empty icon="warning" title="Countersign cannot show its window">
        <Prose text={fault.message} />
      </Empty>
    </main>
  );
}

// The web view's own menu offers Back and Reload. Only copying and pasting make sense here.
addEventListener("contextmenu", (event) => {
  if (!(event.target instanceof HTMLInputElement) && getSelection()?.isCollapsed) event.preventDefault();
});
render(<App />, document.body);
