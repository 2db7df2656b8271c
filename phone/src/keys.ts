// This phone's keys. The browser holds them, and no script can read them.

import { AEAD_ChaCha20Poly1305 } from "@panva/hpke-noble";
import { CipherSuite, KDF_HKDF_SHA256, KEM_DHKEM_X25519_HKDF_SHA256 } from "hpke";

import { fromText, random, toHex, type Bytes } from "./bytes";
import type { PublicKeys } from "./core";
import { recognise, type Passkey } from "./passkey";

const SUITE = new CipherSuite(KEM_DHKEM_X25519_HKDF_SHA256, KDF_HKDF_SHA256, AEAD_ChaCha20Poly1305);
const SEALED_FORMAT = 1;
const SEAL_INFO = fromText("countersign/1/seal");

interface Wrapped {
  iv: Bytes;
  wrapped: ArrayBuffer;
}

/** The keys as they are stored. */
export interface StoredKeys {
  own: PublicKeys;
  /** The public key of `allowing`. */
  allows: string;
  /** Signs whatever cannot make an agent act. */
  signing: CryptoKey;
  /** Signs every yes. It is wrapped under the passkey's secret, if the passkey has one. */
  allowing: CryptoKey | Wrapped;
  passkey?: ArrayBuffer;
  /** WebKit stores an X25519 key without complaint, and reads back nothing. So there it is kept under another key. */
  opening: CryptoKey | (Wrapped & { under: CryptoKey });
  sealing: Bytes;
}

type Curve = "Ed25519" | "X25519";

const USES: Record<Curve, KeyUsage[]> = { Ed25519: ["sign"], X25519: ["deriveBits"] };

function pair(curve: Curve, isToBeWrapped: boolean): Promise<CryptoKeyPair> {
  return crypto.subtle.generateKey(curve, isToBeWrapped, USES[curve]) as Promise<CryptoKeyPair>;
}

function wrapper(secret: BufferSource): Promise<CryptoKey> {
  return crypto.subtle.importKey("raw", secret, "AES-GCM", false, ["wrapKey", "unwrapKey"]);
}

async function wrap(key: CryptoKey, under: CryptoKey): Promise<Wrapped> {
  const iv = random(12);
  return { iv, wrapped: await crypto.subtle.wrapKey("pkcs8", key, under, { name: "AES-GCM", iv }) };
}

function unwrap(curve: Curve, { iv, wrapped }: Wrapped, under: CryptoKey): Promise<CryptoKey> {
  return crypto.subtle.unwrapKey("pkcs8", wrapped, under, { name: "AES-GCM", iv }, curve, false, USES[curve]);
}

async function raw({ publicKey }: CryptoKeyPair): Promise<Bytes> {
  return new Uint8Array(await crypto.subtle.exportKey("raw", publicKey));
}

/** `canKeep` says whether a value comes back from storage. */
export async function makeKeys(canKeep: (value: unknown) => Promise<boolean>, passkey?: Passkey): Promise<StoredKeys> {
  const signing = await pair("Ed25519", false).catch(() => {
    throw new Error("this browser is too old; Countersign needs iOS 17, Chrome 137 or Firefox 130");
  });
  if (!(await canKeep(signing.privateKey))) {
    throw new Error("this browser will not keep a key; leave private browsing or Lockdown Mode, and try again");
  }
  const secret = passkey?.secret;
  const allowing = await pair("Ed25519", secret !== undefined);
  const under = (await canKeep((await pair("X25519", false)).privateKey)) ? undefined : await wrapper(random(32));
  const opening = await pair("X25519", under !== undefined);
  const sealing = await raw(opening);
  return {
    own: { id: toHex(await raw(signing)), seal: toHex(sealing) },
    allows: toHex(await raw(allowing)),
    signing: signing.privateKey,
    allowing: secret ? await wrap(allowing.privateKey, await wrapper(secret)) : allowing.privateKey,
    passkey: passkey?.id,
    opening: under ? { under, ...(await wrap(opening.privateKey, under)) } : opening.privateKey,
    sealing,
  };
}

export class Keys {
  private constructor(
    private readonly stored: StoredKeys,
    private readonly opening: CryptoKeyPair,
  ) {}

  static async from(stored: StoredKeys): Promise<Keys> {
    const { opening, sealing } = stored;
    const privateKey = opening instanceof CryptoKey ? opening : await unwrap("X25519", opening, opening.under);
    const publicKey = await crypto.subtle.importKey("raw", sealing, "X25519", true, []);
    return new Keys(stored, { privateKey, publicKey });
  }

  /** Asks for the passkey each time, and keeps nothing of it. */
  private async allowing(): Promise<CryptoKey> {
    const { allowing, passkey } = this.stored;
    const secret = passkey && (await recognise(passkey));
    if (allowing instanceof CryptoKey) return allowing;
    if (!secret) throw new Error("the passkey no longer unlocks this phone's key; pair the phone again");
    return unwrap("Ed25519", allowing, await wrapper(secret));
  }

  /** `signer` is the public key of the one to sign with. */
  async sign(message: string, signer = this.stored.own.id): Promise<string> {
    const key = signer === this.stored.own.id ? this.stored.signing : await this.allowing();
    return toHex(new Uint8Array(await crypto.subtle.sign("Ed25519", key, fromText(message))));
  }

  /** Nothing, for a letter that was sealed for someone else or changed on the way. */
  async unseal(sealed: Bytes): Promise<Uint8Array | undefined> {
    if (sealed[0] !== SEALED_FORMAT) return undefined;
    const opened = SUITE.Open(this.opening, sealed.subarray(1, 33), sealed.subarray(33), { info: SEAL_INFO });
    return opened.catch(() => undefined);
  }
}
