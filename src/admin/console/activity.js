// The ledger: a chart, the entries, and whether their chain holds.

import { ask, fromNow, send, withQuery } from "./api.js";
import { show } from "./arguments.js";
import {
  attempt,
  badge,
  button,
  code,
  counted,
  field,
  fill,
  h,
  heading,
  input,
  moment,
  prose,
  select,
  table,
  whenChanged,
} from "./dom.js";

/** @typedef {import("./api.js").Entry} Entry */
/** @typedef {{at: string, forward: number, hold: number, deny: number}} Bucket */

/** @type {Record<string, [label: string, tone: string]>} */
const EVENTS = {
  forward: ["passed", "good"],
  hold: ["held", "warn"],
  deny: ["denied", "bad"],
  vote: ["vote", "neutral"],
  withhold: ["withheld", "warn"],
  refuse: ["refused", "bad"],
  mark: ["marked", "warn"],
  admin: ["admin", "neutral"],
  open: ["new file", "neutral"],
};
const DECISIONS = /** @type {const} */ (["forward", "hold", "deny"]);
const HOUR = 3_600_000;
const PERIODS = [
  ["1", "Last hour"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
  ["720", "Last 30 days"],
];
const BUCKETS = 48;
const PAGE = 50;

/** @param {Entry} entry */
export const outcome = ({ event }) => badge(...(EVENTS[event] ?? [event, "neutral"]));

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {Bucket[]} buckets */
function chart(buckets) {
  const highest = Math.max(1, ...buckets.map(({ forward, hold, deny }) => forward + hold + deny));
  const bars = buckets.map((bucket, at) => {
    let top = 100;
    const parts = DECISIONS.map((decision) => {
      const height = (100 * bucket[decision]) / highest;
      top -= height;
      return svg("rect", { class: EVENTS[decision][1], x: at + 0.12, width: 0.76, y: top, height });
    });
    const counts = DECISIONS.map((decision) => `${bucket[decision]} ${EVENTS[decision][0]}`).join(", ");
    return svg("g", {}, svg("title", {}, `${new Date(bucket.at).toLocaleString()}: ${counts}`), ...parts);
  });
  const totals = DECISIONS.map((decision) => {
    const [label, tone] = EVENTS[decision];
    const total = buckets.reduce((sum, bucket) => sum + bucket[decision], 0);
    return h(`p.total.${tone}`, {}, h("strong", {}, total.toLocaleString()), ` ${label}`);
  });
  const frame = { viewBox: `0 0 ${buckets.length} 100`, preserveAspectRatio: "none", role: "img" };
  return [
    h("div.line.totals", {}, totals, h("span.push.hint", {}, "All servers and callers")),
    h("p.hint.scale", {}, highest.toLocaleString()),
    svg("svg", { ...frame, class: "chart", "aria-label": "Decisions over time" }, ...bars),
    h("div.line.hint", {}, buckets.length > 0 && moment(buckets[0].at), h("span.push", {}, "now")),
  ];
}

/** @param {Entry} entry */
function cells(entry) {
  const { tool, method, tier, approval, detail, cut } = entry;
  const what = tool ?? method;
  const hasArguments = Object.keys(entry.arguments ?? {}).length > 0;
  const more = h("details", {}, h("summary", {}, cut ? "Arguments, shortened" : "Arguments"));
  more.addEventListener("toggle", () => more.append(show(entry.arguments)), { once: true });
  return [
    moment(entry.at),
    outcome(entry),
    entry.by ?? entry.caller,
    entry.server,
    what && h("div.chips", {}, tier && badge(tier, tier), code(what)),
    [
      approval && h("a", { href: `#/approvals/${encodeURIComponent(approval)}` }, "Request"),
      (entry.code || detail) &&
        h("p", {}, entry.code?.replaceAll("_", " "), entry.code && detail && ": ", prose(detail ?? "")),
      hasArguments && more,
    ],
  ];
}

/** @returns {import("./dom.js").View} */
export function activityView() {
  const period = select(PERIODS, "24");
  const event = select([["", "Any"], ...Object.entries(EVENTS).map(([name, [label]]) => [name, label])]);
  const [server, tool, caller] = [1, 2, 3].map(() => input({ placeholder: "Any" }));
  const [chain, graph, entries] = [h("p.chain", { role: "status" }), h("section.panel"), h("section.panel.ledger")];
  const since = () => fromNow(-Number(period.value) * HOUR);
  /** @param {Record<string, string | undefined>} more */
  const query = (more) => {
    const names = { server: server.value.trim(), tool: tool.value.trim(), caller: caller.value.trim() };
    return withQuery("/v1/audit", { ...names, event: event.value, since: since(), ...more });
  };
  let latest = 0;
  let isPaged = false;

  const draw = whenChanged((/** @type {{entries: Entry[], next_cursor?: string}} */ page) => {
    const older = async () => {
      isPaged = true;
      const turn = ++latest;
      const next = await ask("GET", query({ limit: String(PAGE), cursor: page.next_cursor }));
      if (turn === latest) draw({ ...next, entries: [...page.entries, ...next.entries] });
    };
    const columns = ["Time", "Event", "Who", "Server", "Tool", "Details"];
    fill(
      entries,
      table(columns, page.entries.map(cells), "No entries match."),
      page.next_cursor && button("Show older", older),
    );
  });

  async function load() {
    const turn = ++latest;
    isPaged = false;
    await Promise.all([
      ask("GET", query({ limit: String(PAGE) })).then((page) => turn === latest && draw(page)),
      ask("GET", withQuery("/v1/audit/chart", { since: since(), buckets: String(BUCKETS) })).then(
        ({ buckets }) => turn === latest && fill(graph, chart(buckets)),
      ),
    ]);
  }

  async function verify() {
    fill(chain, badge("Verifying the chain…", "neutral"));
    const { intact, entries, files, unsigned, fault } = await ask("GET", "/v1/audit/chain");
    const size = `${counted(entries, "entry", "entries")} in ${counted(files, "file")}`;
    if (intact) fill(chain, badge("Chain intact", "good"), size, unsigned > 0 && `, ${unsigned} not yet signed`);
    else fill(chain, badge("Chain broken", "bad"), h("span", {}, prose(fault)));
  }

  async function download() {
    const href = URL.createObjectURL(await (await send("GET", query({ format: "csv" }))).blob());
    h("a", { href, download: "sint-activity.csv" }).click();
    URL.revokeObjectURL(href);
  }

  attempt(verify);
  const filters = h(
    "div.form",
    { change: load, role: "search" },
    [
      field("Period", period),
      field("Event", event),
      field("Server", server),
      field("Tool", tool),
      field("Caller", caller),
    ],
    button("Export CSV", download),
  );
  const top = h("div.line", {}, heading("Activity", "Every decision, from the signed ledger."), chain);
  // Someone who is reading older entries, or an entry's arguments, keeps their place.
  const isReading = () => isPaged || entries.querySelector("[open], :focus") !== null;
  return {
    element: h("div.stack", {}, top, graph, filters, entries),
    refresh: async () => (isReading() ? undefined : load()),
  };
}
