// The fingerprint or face that an Allow needs.

import { fromText, random } from "./bytes";

/** In the flags of an authenticator's data. */
const USER_VERIFIED = 4;
const FLAGS_AT = 32;
/** Asks the passkey for a secret that it gives only to its owner. Not every phone's can. */
const extensions = { prf: { eval: { first: fromText("countersign/1/allows") } } };

export interface Passkey {
  id: ArrayBuffer;
  secret?: BufferSource;
}

export async function canHavePasskey(): Promise<boolean> {
  if (!("PublicKeyCredential" in window)) return false;
  return PublicKeyCredential.isUserVerifyingPlatformAuthenticatorAvailable().catch(() => false);
}

/** Nothing, if the person or the phone declines. */
export async function makePasskey(name: string): Promise<Passkey | undefined> {
  const publicKey: PublicKeyCredentialCreationOptions = {
    rp: { name: "Countersign" },
    user: { id: random(32), name, displayName: name },
    challenge: random(32),
    pubKeyCredParams: [-7, -257].map((alg) => ({ type: "public-key", alg })),
    authenticatorSelection: {
      authenticatorAttachment: "platform",
      userVerification: "required",
      residentKey: "preferred",
    },
    extensions,
  };
  const made = await navigator.credentials.create({ publicKey }).catch(() => null);
  if (!(made instanceof PublicKeyCredential)) return undefined;
  const { prf } = made.getClientExtensionResults();
  return { id: made.rawId, secret: prf?.results?.first ?? (prf?.enabled ? await recognise(made.rawId) : undefined) };
}

/** Fails unless the phone has just recognised its owner. Safari asks only if a tap leads straight here. */
export async function recognise(id: ArrayBuffer): Promise<BufferSource | undefined> {
  const publicKey: PublicKeyCredentialRequestOptions = {
    challenge: random(32),
    allowCredentials: [{ type: "public-key", id, transports: ["internal"] }],
    userVerification: "required",
    extensions,
  };
  const given = await navigator.credentials.get({ publicKey }).catch(() => null);
  if (given instanceof PublicKeyCredential && given.response instanceof AuthenticatorAssertionResponse) {
    const flags = new Uint8Array(given.response.authenticatorData)[FLAGS_AT] ?? 0;
    if (flags & USER_VERIFIED) return given.getClientExtensionResults().prf?.results?.first;
  }
  throw new Error("nothing was sent, since your fingerprint or face was not confirmed");
}
