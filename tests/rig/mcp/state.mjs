// The files through which a test sets the server up and watches it.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

const path = (name) => join(process.argv[2], name);

export const setup = () => JSON.parse(readFileSync(path("setup.json"), "utf8"));
export const record = (entry) => appendFileSync(path("received"), JSON.stringify(entry) + "\n");

export const identity = () =>
  existsSync(path("key")) && { key: readFileSync(path("key")), cert: readFileSync(path("certificate")) };

export async function released() {
  while (!existsSync(path("released"))) await setTimeout(10);
}
