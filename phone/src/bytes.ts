// Bytes, and the forms that they travel in.

export type Bytes = Uint8Array<ArrayBuffer>;

export const NO_BYTES = new Uint8Array();

export function fromText(text: string): Bytes {
  return new TextEncoder().encode(text);
}

export function random(length: number): Bytes {
  return crypto.getRandomValues(new Uint8Array(length));
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function joined(pieces: Uint8Array[]): Bytes {
  const whole = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}

/** A line of JSON and a body, as a relay's frames are. */
export function framed(head: unknown, body: Uint8Array = NO_BYTES): Bytes {
  return joined([fromText(`${JSON.stringify(head)}\n`), body]);
}

export function unframed(frame: Bytes): [unknown, Bytes] {
  const found = frame.indexOf(10);
  const end = found < 0 ? frame.length : found;
  return [JSON.parse(new TextDecoder().decode(frame.subarray(0, end))), frame.subarray(end + 1)];
}
