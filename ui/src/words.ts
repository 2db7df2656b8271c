// Times and counts as a person would say them.

import { useEffect, useState } from "preact/hooks";

export const HOUR = 3600;
export const DAY = 24 * HOUR;

/** `toLocaleString` would first load every locale, which delays the window. */
export function grouped(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function count(number: number, noun: string): string {
  return `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function length(seconds: number): string {
  if (seconds < 60) return count(Math.round(seconds), "second");
  if (seconds < HOUR - 30) return count(Math.round(seconds / 60), "minute");
  if (seconds < DAY - HOUR / 2) return count(Math.round(seconds / HOUR), "hour");
  return count(Math.round(seconds / DAY), "day");
}

export function relative(time: number): string {
  const seconds = (time - Date.now()) / 1000;
  if (seconds > 0) return `in ${length(seconds)}`;
  return seconds > -60 ? "just now" : `${length(-seconds)} ago`;
}

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const two = (number: number): string => String(number).padStart(2, "0");

export function day(date: Date): string {
  const year = date.getFullYear() === new Date().getFullYear() ? "" : ` ${date.getFullYear()}`;
  return `${date.getDate()} ${MONTHS[date.getMonth()] ?? ""}${year}`;
}

export function moment(time: number): string {
  const date = new Date(time);
  const clock = `${two(date.getHours())}:${two(date.getMinutes())}`;
  return date.toDateString() === new Date().toDateString() ? clock : `${day(date)}, ${clock}`;
}

/** Whole minutes until the last one, so that a list of requests does not flicker. */
export function useTimeLeft(deadline: number): string {
  const [now, setNow] = useState(Date.now());
  const seconds = Math.max(0, (deadline - now) / 1000);
  useEffect(() => {
    const timer = setTimeout(() => setNow(Date.now()), seconds > 70 ? 10_000 : 1000);
    return () => clearTimeout(timer);
  }, [now, deadline]);
  if (seconds >= 2 * HOUR) return `${Math.floor(seconds / HOUR)} h left`;
  return seconds >= 60 ? `${Math.floor(seconds / 60)} min left` : `${Math.floor(seconds)} s left`;
}
