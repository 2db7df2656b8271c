import type { JSX } from "preact";

const PATHS = {
  inbox: "M3 11l2.5-7h9L17 11v5H3zM3 11h4l1 2h4l1-2h4",
  conversations: "M3.5 4h13v9h-7l-3.5 3.2V13H3.5zM7 8.5h.1m2.9 0h.1m2.9 0h.1",
  history: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2",
  rules: "M3 5.5l1.5 1.5L7 4M10 5.5h7M3 13.5l1.5 1.5L7 12M10 13.5h7",
  access: "M10 2.5l6 2.2v5c0 3.6-2.4 6.3-6 7.8-3.6-1.5-6-4.2-6-7.8v-5z",
  start: "M11 2.5L4.5 11H10l-1 6.5L15.5 9H10z",
  settings: "M3 6h7m4 0h3M3 14h3m4 0h7M12 4a2 2 0 100 4 2 2 0 000-4zM8 12a2 2 0 100 4 2 2 0 000-4z",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  cross: "M5.5 5.5l9 9m0-9l-9 9",
  dash: "M5.5 10h9",
  warning: "M10 3l8 13.5H2zM10 8.5v3.5m0 2.2v.1",
  stop: "M7 3h6l4 4v6l-4 4H7l-4-4V7zM7 10h6",
  question: "M6.8 7a3.2 3.2 0 115 2.7c-1.2.8-1.8 1.3-1.8 2.5M10 16v.1",
  search: "M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4",
  phone: "M6 2.5h8v15H6zM9 14.5h2",
  device: "M4 4.5h12v8.5H4zM2 16h16",
  cloud: "M6 15.5a3.5 3.5 0 01-.4-7 4.7 4.7 0 019 1.1 3 3 0 01-.6 5.9z",
  server: "M3.5 4h13v5h-13zM3.5 11h13v5h-13zM6.5 6.5h.1m-.1 7h.1",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Logo(): JSX.Element {
  return (
    <svg class="logo" viewBox="0 0 64 64" aria-hidden="true">
      <rect x="3" y="3" width="58" height="58" rx="14" />
      <path d="M18 28 28 38 47 15" stroke-width="7" />
      <path d="M16 50H48" stroke-width="4" />
    </svg>
  );
}
