// Signs in at the provider. The nonce names a new key of this browser's, which the ID token thereby certifies.

import { askOpenly, base64url, makeKey, stored, utf8 } from "./api.js";

const REDIRECT = `${location.origin}/`;

const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** @returns {Promise<string | null>} */
export const issuer = async () => (await askOpenly("/v1/sign-in")).issuer;

export async function beginSignIn() {
  const [{ privateKey, key }, state, verifier] = [await makeKey(), random(), random()];
  const code_challenge = base64url(new Uint8Array(await crypto.subtle.digest("SHA-256", utf8(verifier))));
  const url = await askOpenly("/v1/sign-in", { key, redirect_uri: REDIRECT, state, code_challenge });
  await stored((store) => store.put({ privateKey, key, state, verifier, view: location.hash }, "signing in"));
  location.assign(url);
}

/** @param {URLSearchParams} answer */
export async function finishSignIn(answer) {
  const begun = await stored((store) => store.get("signing in"));
  const isOurs = begun?.state === answer.get("state");
  history.replaceState(null, "", `/${isOurs ? begun.view : ""}`);
  if (!isOurs) throw new Error("That sign-in was not begun in this browser.");
  await stored((store) => store.delete("signing in"));
  const code = answer.get("code");
  if (!code) throw new Error(`The provider refused: ${answer.get("error_description") ?? answer.get("error")}`);
  const proof = { key: begun.key, redirect_uri: REDIRECT, code, code_verifier: begun.verifier, iss: answer.get("iss") };
  const { certificate, ...says } = await askOpenly("/v1/sign-in/finish", proof);
  await stored((store) => store.put({ key: begun.privateKey, certificate, says: { ...says, power: "vote" } }, "own"));
}
