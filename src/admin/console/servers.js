// Each server's state, and resealing, which is a request for approval like any other.

import { ask, send, withQuery } from "./api.js";
import { showReport } from "./arguments.js";
import { badge, button, code, counted, fill, h, heading, toast, whenChanged } from "./dom.js";

/**
 * @typedef {{name: string, state: "ready" | "stopped" | "refused", launch: string, tiers: number[], protection: string,
 *   refusal: string | null}} Server
 */

const TONES = { ready: "good", stopped: "warn", refused: "bad" };
const RESEALING = "resealing:";

/** @param {string} name */
async function reseal(name) {
  toast(`Comparing \`${name}\` with its seal…`);
  const { resealed, approval } = await ask("POST", `/v1/servers/${encodeURIComponent(name)}/reseal`);
  if (resealed) return toast(`\`${name}\` is sealed as it is now`);
  toast(`\`${name}\` is sealed again once this is approved`);
  localStorage.setItem(RESEALING + approval.id, name);
  location.hash = `#/approvals/${approval.id}`;
}

/**
 * Seals, if this is the approval of a reseal that this browser asked for. A tool's name would not prove that.
 * @param {import("./api.js").Approval} approval
 */
export async function finishReseal({ id, status }) {
  const name = localStorage.getItem(RESEALING + id);
  if (name === null || status === "pending") return;
  localStorage.removeItem(RESEALING + id);
  if (status === "approved") await reseal(name);
}

/** Catches up with the reseals that were settled while this page was closed or cut off. */
export async function finishReseals() {
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(RESEALING))) {
    const approval = await ask("GET", `/v1/approvals/${key.slice(RESEALING.length)}`).catch(() => undefined);
    if (approval) await finishReseal(approval);
    else localStorage.removeItem(key);
  }
}

/** @param {Server} server */
function panel({ name, state, launch, tiers, protection, refusal }) {
  const [low, medium, high, critical] = tiers;
  // Without a lock for this launch it has no tools, and only `sint seal` may start it.
  const hasTools = tiers.some((count) => count > 0);
  const counts = tiers.map((count, tier) => count > 0 && badge(`${count} T${tier}`, `T${tier}`));
  /** @type {(term: string, ...value: import("./dom.js").Child[]) => HTMLElement} */
  const fact = (term, ...value) => h("div", {}, h("dt", {}, term), h("dd", {}, value));
  const actions = {
    ready: button("Stop", () => send("POST", "/v1/stop", { server: name })),
    stopped: button("Resume", () => send("DELETE", withQuery("/v1/stop", { server: name }))),
    refused: hasTools && button("Review and reseal", () => reseal(name), "primary"),
  };
  return h(
    "section.panel",
    { "aria-label": name },
    h(
      "div.line",
      {},
      h("h2", {}, name),
      badge(state, TONES[state]),
      h("span.push"),
      state === "ready" && button("Check for changes", () => reseal(name)),
      actions[state],
    ),
    h(
      "dl.facts",
      {},
      hasTools &&
        fact(
          "Tools",
          h(
            "div.chips",
            {},
            counts,
            `${counted(low + medium, "passes", "pass")}, ${counted(high + critical, "asks", "ask")}`,
          ),
        ),
      fact("Runs", code(launch)),
      protection && fact("Confinement", protection),
    ),
    refusal && h("div.refusal", {}, showReport(refusal)),
  );
}

/** @returns {import("./dom.js").View} */
export function serversView() {
  const list = h("div.stack");
  const draw = whenChanged((/** @type {Server[]} */ servers) => {
    const refusedFirst = servers.toSorted((one, other) => Number(!one.refusal) - Number(!other.refusal));
    fill(
      list,
      servers.length > 0 ? refusedFirst.map(panel) : h("p.none", {}, "No servers yet. Run ", code("sint install"), "."),
    );
  });
  return {
    element: h("div.stack", {}, heading("Servers", "Each runs only while it matches what was sealed."), list),
    refresh: async () => draw((await ask("GET", "/v1/servers")).servers),
  };
}
