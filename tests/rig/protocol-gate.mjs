// A gate built from docs/protocol.md alone, with none of Countersign's code: node protocol-gate.mjs COMMAND
// It prints the rules that it was sent, asks about COMMAND by long polling, and prints the outcome.
import assert from 'node:assert/strict';
import { Buffer } from 'node:buffer';
import crypto from 'node:crypto';

const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const hex = (bytes) => bytes.toString('hex');
const unhex = (text) => Buffer.from(text, 'hex');
const sha256 = (bytes) => crypto.createHash('sha256').update(bytes).digest();
const json = JSON.stringify;

const CURVES = { ed25519: '70', x25519: '6e' };
const privateKey = (curve, raw) =>
  crypto.createPrivateKey({ key: join(unhex(`302e020100300506032b65${CURVES[curve]}04220420`), raw), format: 'der', type: 'pkcs8' });
const publicKey = (curve, raw) =>
  crypto.createPublicKey({ key: join(unhex(`302a300506032b65${CURVES[curve]}032100`), raw), format: 'der', type: 'spki' });
const rawPublic = (key) => crypto.createPublicKey(key).export({ format: 'der', type: 'spki' }).subarray(-32);

// RFC 9180. No output here is longer than one block of HKDF.
const [KEM, SUITE] = [join('KEM', unhex('0020')), join('HPKE', unhex('002000010003'))];
const hmac = (key, data) => crypto.createHmac('sha256', key).update(data).digest();
const extract = (suite, salt, label, input) => hmac(salt, join('HPKE-v1', suite, label, input));
const expand = (suite, key, label, info, length) =>
  hmac(key, join([0, length], 'HPKE-v1', suite, label, info, [1])).subarray(0, length);

function keysOf(seed) {
  const signing = privateKey('ed25519', seed);
  const opening = privateKey('x25519', expand(KEM, extract(KEM, '', 'dkp_prk', seed), 'sk', '', 32));
  return { signing, opening, id: hex(rawPublic(signing)), seal: hex(rawPublic(opening)) };
}

function cipherFor(own, other, encapsulated, reader) {
  const agreed = crypto.diffieHellman({ privateKey: own.opening, publicKey: publicKey('x25519', unhex(other)) });
  const shared = expand(KEM, extract(KEM, '', 'eae_prk', agreed), 'shared_secret', unhex(encapsulated + reader), 32);
  const context = join([0], extract(SUITE, '', 'psk_id_hash', ''), extract(SUITE, '', 'info_hash', 'countersign/1/seal'));
  const secret = extract(SUITE, shared, 'secret', '');
  const [key, nonce] = [expand(SUITE, secret, 'key', context, 32), expand(SUITE, secret, 'base_nonce', context, 12)];
  return ['chacha20-poly1305', key, nonce, { authTagLength: 16 }];
}

function seal(reader, plain) {
  const once = keysOf(crypto.randomBytes(32));
  const cipher = crypto.createCipheriv(...cipherFor(once, reader, once.seal, reader));
  return join([1], unhex(once.seal), cipher.update(plain), cipher.final(), cipher.getAuthTag());
}

function unseal(keys, sealed) {
  const encapsulated = hex(sealed.subarray(1, 33));
  const cipher = crypto.createDecipheriv(...cipherFor(keys, encapsulated, encapsulated, keys.seal));
  cipher.setAuthTag(sealed.subarray(-16));
  return join(cipher.update(sealed.subarray(33, -16)), cipher.final());
}

const signedText = (purpose, content) => join(json(['countersign/1', purpose, hex(sha256(content))]));
const sign = (keys, purpose, content) => crypto.sign(null, signedText(purpose, content), keys.signing);

function verify(purpose, signed) {
  const [signer, signature, content] = [signed.subarray(0, 32), signed.subarray(32, 96), signed.subarray(96)];
  assert(crypto.verify(null, signedText(purpose, content), publicKey('ed25519', signer), signature));
  return [hex(signer), JSON.parse(content)];
}

const token = Buffer.from(process.env.COUNTERSIGN_TOKEN.slice('cs1_'.length), 'base64url');
assert.deepEqual(sha256(token.subarray(0, -4)).subarray(0, 4), token.subarray(-4));
const [person, invite] = [hex(token.subarray(0, 32)), hex(token.subarray(32, 40))];
const [inviteKeys, own] = [keysOf(token.subarray(40, 72)), keysOf(crypto.randomBytes(32))];
const route = `${token.subarray(80, -4).toString().replace('ws', 'http')}/v1/poll`;
const pass = { invite, seal: own.seal, signature: hex(sign(inviteKeys, 'pass', json({ id: own.id, seal: own.seal }))) };

const split = (bytes) => [JSON.parse(bytes.subarray(0, bytes.indexOf('\n'))), bytes.subarray(bytes.indexOf('\n') + 1)];

function list(bytes) {
  const items = [];
  for (let at = 0; at < bytes.length; at += 4 + bytes.readUInt32BE(at)) {
    items.push(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at)));
  }
  return items;
}

async function post(errand, head, body = '') {
  const frame = head ? join(json(head), '\n', body) : null;
  const sent = join(json(errand), '\n', ...(frame ? [unhex(frame.length.toString(16).padStart(8, '0')), frame] : []));
  const [receipt, all] = split(Buffer.from(await (await fetch(route, { method: 'POST', body: sent })).arrayBuffer()));
  const frames = list(all).map(split);
  frames.forEach(([head]) => assert(!['refused', 'rejected'].includes(head.type), json(head)));
  return { ...receipt, frames };
}

const { nonce } = await (await fetch(route)).json();
const signature = hex(sign(own, 'relay_hello', unhex(nonce)));
const hello = { type: 'hello', protocol: 2, person, key: own.id, signature, role: { sandbox: { pass } } };
const { ticket } = await post({ type: 'enter', nonce }, hello);

let cursor = { mail: 0, rules: 0, history: 0 };
async function collect(type) {
  for (;;) {
    const answer = await post({ type: 'collect', ticket, cursor, wait_ms: 15000 });
    const found = answer.frames.find(([head]) => head.type === type);
    cursor = answer.cursor;
    if (found) return found;
  }
}

function opened(sealed) {
  const bytes = unseal(inviteKeys, sealed);
  const bodyAt = 9 + bytes.readUInt32BE(5);
  const [signer, header] = verify('rule_set', bytes.subarray(9, bodyAt));
  assert.deepEqual([signer, header.invite], [person, invite]);
  return { header, body: bytes.subarray(bodyAt) };
}

const [{ updates_at }, offered] = await collect('rules');
const set = opened(offered.subarray(0, updates_at));
const updates = list(offered.subarray(updates_at ?? offered.length)).map(opened);
const { header } = updates.at(-1) ?? set;

function follow({ offset, length, digest }) {
  const bytes = set.body.subarray(offset, offset + length);
  assert.equal(hex(sha256(bytes)), digest);
  return bytes;
}
const entries = (table) =>
  Array.from({ length: table.length / 40 }, (_, index) => table.subarray(index * 40, index * 40 + 40)).map((entry) =>
    follow({ offset: entry.readUInt32BE(0), length: entry.readUInt32BE(4), digest: hex(entry.subarray(8)) }),
  );
const buckets = entries(follow(set.header.shelves)).flatMap(entries);
const first = buckets.flatMap((bucket) => JSON.parse(bucket)).map((rule) => [rule.id, rule]);
// They are only printed. A gate that matched them would first check them against the last header.
const rules = new Map([...first, ...updates.flatMap(({ body }) => JSON.parse(body))]);
console.log(json([...rules.values()].filter(Boolean)));

const [device] = header.devices;
async function write(letter) {
  const signed = join(unhex(own.id), sign(own, { letter: { to: device.id } }, json(letter)), json(letter));
  await post({ type: 'post', ticket }, { type: 'send', tag: 1, to: device.id }, seal(device.seal, signed));
}

const [command, made, session] = [process.argv[2], Date.now(), { id: 's1', generation: 0 }];
const call = { action: { shell: { command, dialect: 'bash' } }, args: { command } };
const parts = [{ command: { words: command.split(' ').map((known) => ({ known })), standing: 'needs_allow' } }];
const origin = { agent: 'outsider', session, project: { id: 'example.com/acme/shop', root: '/shop' }, directory: '/shop' };
const request = { id: hex(crypto.randomBytes(16)), call, parts, origin, made, expires: made + 600_000 };
await write({ request: { pass, request, sent: Date.now() } });

const [{ seq }, sealed] = await collect('mail');
await post({ type: 'post', ticket }, { type: 'ack', seq });
const [answerer, { binding, outcome }] = verify({ letter: { to: own.id } }, unseal(own, sealed));
assert.equal(answerer, device.id);
assert.deepEqual(binding, { request: request.id, sandbox: own.id, digest: hex(sha256(json(request))), expires: request.expires });
await write({ events: { pass, after: 0, events: [{ call: { id: request.id, at: made, call, origin, outcome } }] } });
console.log(json(outcome));
