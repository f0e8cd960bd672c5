// The admin API, and the key with which this browser acts for an approver. The key cannot be read, even by this code.

/** @typedef {{statement: string, signature: string}} Signed */
/** @typedef {{approver: string, power: string, expires_at: string, names?: string[], groups?: string[]}} Certificate */
/** @typedef {{key: CryptoKey, certificate: object, says: Certificate}} Pairing */
/** @typedef {{approver: string, decision: "approve" | "deny", at: string, comment?: string}} Ballot */
/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {"pending" | "approved" | "spent" | "denied" | "expired"} status
 * @property {string} server
 * @property {string} tool
 * @property {string} caller
 * @property {unknown} arguments
 * @property {object | null} other_parameters
 * @property {string} definition
 * @property {string} tier
 * @property {string[]} reasons
 * @property {string} digest
 * @property {number} needed
 * @property {string[]} panel
 * @property {{groups: string[], except: string[]} | null} open_to
 * @property {Ballot[]} votes
 * @property {string} created_at
 * @property {string} expires_at
 * @property {boolean} grantable
 * @property {string | null} folder
 * @property {string | null} rule
 */
/**
 * @typedef {{at: string, event: string, hash: string, arguments?: unknown, cut?: boolean} &
 *   Partial<Record<"server" | "caller" | "by" | "method" | "tool" | "tier" | "code" | "approval" | "detail", string>>
 * } Entry
 */

const MINUTE = 60_000;
const PROOF_MS = 5 * MINUTE;
const RECONNECT_MS = 1000;

/** @type {Pairing} */
let pairing;

/** Fires `unpaired` when sint no longer accepts this browser. */
export const standing = new EventTarget();

/** A number that JavaScript would round or respell, such as 9007199254740993 or 1.10. */
export class Spelled {
  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }

  toJSON() {
    return Reflect.get(JSON, "rawJSON")(this.source);
  }
}

/** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
const keepSpelling = (_, value, context) =>
  typeof value === "number" && context && context.source !== String(value) ? new Spelled(context.source) : value;

/** Without exact numbers a card could show another amount than the one that is approved. */
export const isSupported = () => isSecureContext && JSON.parse("1.0", keepSpelling) instanceof Spelled;

/** @param {string} text */
export const utf8 = (text) => new TextEncoder().encode(text);
/** @param {Uint8Array} bytes */
const base64 = (bytes) => btoa(String.fromCharCode(...bytes));
/** @param {Uint8Array} bytes */
export const base64url = (bytes) => base64(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
/** @param {ArrayBuffer} bytes */
const hex = (bytes) => Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
/** @param {number} milliseconds */
export const fromNow = (milliseconds) => new Date(Date.now() + milliseconds).toISOString();

/**
 * @param {(store: IDBObjectStore) => IDBRequest} use
 * @returns {Promise<any>}
 */
export function stored(use) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("sint");
    opening.onupgradeneeded = () => opening.result.createObjectStore("pairing");
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("pairing", "readwrite");
      const request = use(transaction.objectStore("pairing"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

/** @param {Response} response */
async function problem(response) {
  const body = await response.json().catch(() => ({}));
  return new Error(body.detail ?? `sint answered ${response.status}`);
}

/** A new private key, and its public half as OpenSSH writes it. */
export async function makeKey() {
  const keys = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]));
  const point = new Uint8Array(await crypto.subtle.exportKey("raw", keys.publicKey));
  const key = `ssh-ed25519 ${base64(Uint8Array.of(0, 0, 0, 11, ...utf8("ssh-ed25519"), 0, 0, 0, 32, ...point))}`;
  return { privateKey: keys.privateKey, key };
}

/**
 * A request that needs no credential.
 * @type {(path: string, body?: object) => Promise<any>}
 */
export async function askOpenly(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw await problem(response);
  return response.json();
}

/**
 * Has a new key certified. The link's code stays here: sint gets its hash, and a proof that binds it to the key.
 * @param {string} code
 */
export async function pair(code) {
  const { subtle } = crypto;
  const { privateKey, key } = await makeKey();
  const secret = await subtle.importKey("raw", utf8(code), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const { certificate } = await askOpenly(`/v1/pairings/${hex(await subtle.digest("SHA-256", utf8(code)))}/claim`, {
    key,
    proof: hex(await subtle.sign("HMAC", secret, utf8(key))),
  });
  await stored((store) => store.put({ key: privateKey, certificate, says: JSON.parse(certificate.statement) }, "own"));
}

export const unpair = () => stored((store) => store.delete("own"));

/** @returns {Certificate} */
export const certificate = () => pairing.says;

/** Whether this browser has a pairing that has not expired. */
export async function resume() {
  const found = await stored((store) => store.get("own"));
  if (!found) return false;
  pairing = found;
  return Date.parse(certificate().expires_at) > Date.now();
}

/** @type {(purpose: string, claims: object) => Promise<Signed>} */
async function sign(purpose, claims) {
  const statement = JSON.stringify(claims);
  const signature = await crypto.subtle.sign("Ed25519", pairing.key, utf8(`${purpose}\n${statement}`));
  return { statement, signature: base64url(new Uint8Array(signature)) };
}

/** @type {(method: string, path: string, body?: object, signal?: AbortSignal) => Promise<Response>} */
export async function send(method, path, body, signal) {
  const proof = await sign("sint session 1", { expires_at: fromNow(PROOF_MS) });
  const bearer = `sint_ses_${base64url(utf8(JSON.stringify([pairing.certificate, proof])))}`;
  const headers = { Authorization: `Bearer ${bearer}`, ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new Error("sint does not answer. Run `sint console` to start it.");
  });
  if (response.ok) return response;
  const error = await problem(response);
  if (response.status === 401) standing.dispatchEvent(new ErrorEvent("unpaired", { error }));
  throw error;
}

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
export async function ask(method, path, body) {
  return JSON.parse(await (await send(method, path, body)).text(), keepSpelling);
}

/** @type {(path: string, parameters: Record<string, string | null | undefined>) => string} */
export function withQuery(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return query.size > 0 ? `${path}?${query}` : path;
}

/**
 * Every item of a listing that comes in pages.
 * @type {(name: string, parameters?: Record<string, string>) => Promise<any[]>}
 */
export async function all(name, parameters = {}) {
  const items = [];
  let cursor = "";
  do {
    const page = await ask("GET", withQuery(`/v1/${name}`, { ...parameters, cursor }));
    items.push(...page[name]);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/**
 * @param {Approval} approval
 * @param {Ballot["decision"]} decision
 * @param {{comment?: string, grant?: object}} extras
 * @returns {Promise<Approval>}
 */
export async function vote({ id, digest }, decision, extras) {
  const claims = { request: id, digest, approver: certificate().approver, decision, at: fromNow(0), ...extras };
  const statement = { ballot: await sign("sint vote 1", claims), certificate: pairing.certificate };
  return ask("POST", `/v1/approvals/${id}/${decision}`, { statement });
}

/**
 * Follows the event stream until `signal` aborts. Events wait for `opened`, so that none is overwritten by its reload.
 * @param {{opened: () => Promise<void>, approval: (approval: Approval) => void, change: () => void, lost: () => void}} on
 * @param {AbortSignal} signal
 */
export async function follow(on, signal) {
  while (!signal.aborted) {
    const attempt = new AbortController();
    try {
      const { body } = await send("GET", "/v1/events", undefined, AbortSignal.any([signal, attempt.signal]));
      await on.opened();
      for await (const { name, data } of events(/** @type {NonNullable<Response["body"]>} */ (body))) {
        if (name === "approval") on.approval(JSON.parse(data, keepSpelling));
        if (name === "change") on.change();
      }
    } catch {
      on.lost();
    }
    attempt.abort();
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/** @param {NonNullable<Response["body"]>} body */
async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const lines of blocks.map((block) => block.split("\n"))) {
      /** @param {string} prefix */
      const values = (prefix) =>
        lines.filter((line) => line.startsWith(prefix)).map((line) => line.slice(prefix.length));
      yield { name: values("event:").join("").trim(), data: values("data:").join("\n") };
    }
  }
}
