// What callers hold: grants, tokens and marks.

import { all, ask, certificate, send, unpair } from "./api.js";
import {
  badge,
  button,
  code,
  copyButton,
  field,
  fill,
  h,
  heading,
  input,
  moment,
  select,
  table,
  toast,
  whenChanged,
} from "./dom.js";

/** @typedef {{id: string, approver: string, caller: string, server: string, tool: string, until: string, under?: string}} Grant */
/**
 * @typedef {{id: string, subject: string, scopes: string[], max_tier: string, rate: string | null, args: string[],
 *   on_behalf_of: string | null, expires_at: string, status: string}} Token
 */
/** @typedef {{caller: string, name: string, server: string, expires_at: string}} Mark */

/** @type {(title: string, about: string, ...content: HTMLElement[]) => HTMLElement} */
const panel = (title, about, ...content) =>
  h("section.panel", { "aria-label": title }, h("div", {}, h("h2", {}, title), h("p.quiet", {}, about)), content);

/** @param {() => Promise<void>} issued */
function tokenForm(issued) {
  const subject = input({ required: true, placeholder: "agent:ci" });
  const scopes = input({ required: true, placeholder: "mcp://files/read_*" });
  const tier = select(
    ["T0", "T1", "T2", "T3"].map((name) => [name, name]),
    "T1",
  );
  const ttl = input({ required: true, value: "24h" });
  const result = h("div.stack");
  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    const wish = {
      subject: subject.value.trim(),
      scopes: scopes.value.trim().split(/\s+/),
      max_tier: tier.value,
      ttl: ttl.value,
    };
    const { token } = await ask("POST", "/v1/tokens", wish);
    fill(result, h("pre", {}, token), h("div.line", {}, copyButton(token), "It is shown only now."));
    await issued();
  }
  const fields = [field("Subject", subject), field("Scopes", scopes), field("Highest tier", tier), field("Lasts", ttl)];
  const form = h("form.form", { submit }, fields, h("button.primary", {}, "Issue"));
  return h("details", {}, h("summary", {}, "Issue a token"), h("div.stack", {}, form, result));
}

/** @returns {import("./dom.js").View} */
export function accessView() {
  const [grants, tokens, marks] = [h("div"), h("div"), h("div")];

  /** @type {(label: string, kind: string, id: string, done: string) => HTMLElement} */
  const remover = (label, kind, id, done) =>
    button(label, async () => {
      await send("DELETE", `/v1/${kind}/${encodeURIComponent(id)}`);
      toast(done);
      await refresh();
    });

  const drawGrants = whenChanged((/** @type {Grant[]} */ list) => {
    const rows = list.map(({ id, approver, caller, server, tool, until, under }) => [
      caller,
      code(`${server}/${tool}`),
      under ? code(under) : "anywhere",
      approver,
      moment(until),
      remover("Revoke", "grants", id, "The grant is revoked"),
    ]);
    fill(grants, table(["Caller", "Tool", "Under", "Given by", "Until", ""], rows, "No grants are in force."));
  });

  const drawTokens = whenChanged((/** @type {Token[]} */ list) => {
    const rows = list.map((token) => [
      [token.subject, token.on_behalf_of && ` for ${token.on_behalf_of}`, h("p.hint", {}, token.id)],
      h("div.chips", {}, token.scopes.map(code)),
      h("div.chips", {}, badge(`up to ${token.max_tier}`, token.max_tier), token.rate, token.args.map(code)),
      moment(token.expires_at),
      token.status === "live"
        ? remover("Revoke", "tokens", token.id, "The token is revoked")
        : badge(token.status, "neutral"),
    ]);
    fill(tokens, table(["Subject", "Scopes", "Limits", "Until", ""], rows, "No tokens have been issued."));
  });

  const drawMarks = whenChanged((/** @type {Mark[]} */ list) => {
    const rows = list.map(({ caller, name, server, expires_at }) => [
      caller,
      badge(name, "warn"),
      server,
      moment(expires_at),
      remover("Clear caller", "marks", caller, "The caller’s marks are cleared"),
    ]);
    fill(marks, table(["Caller", "Mark", "From", "Until", ""], rows, "No caller is marked."));
  });

  async function refresh() {
    await Promise.all([all("grants").then(drawGrants), all("tokens").then(drawTokens), all("marks").then(drawMarks)]);
  }

  const { approver, expires_at, groups } = certificate();
  const own = h("p", {}, "It acts for ", h("strong", {}, approver), " until ", moment(expires_at), ".");
  const forget = button(groups ? "Sign out" : "Unpair", () => unpair().then(() => location.reload()));
  const element = h(
    "div.stack",
    {},
    heading("Access", "What callers may do without asking, and what holds them back."),
    panel("Grants", "Each lets one caller use one T2 tool unasked, for a while.", grants),
    panel(
      "Tokens",
      "A token narrows what an agent may call. It never replaces an approval.",
      tokens,
      tokenForm(refresh),
    ),
    panel(
      "Marks",
      "A caller that has seen a secret, or orders to the model, must ask before it sends anything out.",
      marks,
    ),
    panel(
      "This browser",
      "Its key cannot be read or copied by a page.",
      h("div.line", {}, own, h("span.push"), forget),
    ),
  );
  return { element, refresh };
}
