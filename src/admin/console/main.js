// Pairs the browser, then keeps the frame, the stop switch and the current view up to date.

import { accessView } from "./access.js";
import { activityView } from "./activity.js";
import { ask, certificate, follow, isSupported, pair, resume, standing, withQuery } from "./api.js";
import { attempt, button, code, fill, h, messageOf, moment, prose, toast, whenChanged } from "./dom.js";
import { Queue } from "./queue.js";
import { finishReseal, finishReseals, serversView } from "./servers.js";
import { beginSignIn, finishSignIn, issuer } from "./sign-in.js";

/** @typedef {{target: {server: string | null, caller: string | null}, by: string, at: string, until: string | null}} Stop */

const REFRESH_MS = 1000;
const REST_PER_WORK = 5;
const PAIRING = "#pair=";
const VIEWS = { servers: serversView, activity: activityView, access: accessView };

const page = /** @type {HTMLElement} */ (document.getElementById("page"));
const running = new AbortController();
const logo = () => h("img", { src: "/console/icon.svg", alt: "" });

/** @type {(title: string, ...content: import("./dom.js").Child[]) => void} */
function halt(title, ...content) {
  running.abort();
  document.title = "sint";
  fill(page, h("main.blank", {}, logo(), h("h1", {}, title), content));
}

/** @param {string} [reason] */
async function askToPair(reason) {
  const fault = reason && h("p.ending.bad", {}, prose(reason));
  const command = h("pre.command", {}, "sint console");
  const provider = await issuer().catch(() => null);
  if (!provider) {
    const how = h("p.quiet", {}, "Run this in a terminal. It opens a link that works once.");
    return halt("Pair this browser", fault, how, command);
  }
  const signIn = button(`Sign in with ${new URL(provider).host}`, beginSignIn, "primary");
  halt("Sign in", fault, signIn, h("p.quiet", {}, "Or, with an approver's key, run this in a terminal."), command);
}

function stopSwitch() {
  const [control, banners] = [h("div.switch"), h("div", { role: "alert" })];
  /** @type {(method: string, path: string) => Promise<void>} */
  const change = async (method, path) => draw((await ask(method, path)).stops);
  /** @param {Stop} stop */
  const banner = ({ target, by, at, until }) => {
    const what = target.server ? code(target.server) : target.caller ? "Every server" : "Everything";
    const sentence = [
      h("strong", {}, what, " is stopped", target.caller && [" for ", code(target.caller)]),
      ` by ${by}, since `,
    ];
    const lift = button(target.server || target.caller ? "Resume" : "Resume all", () =>
      change("DELETE", withQuery("/v1/stop", target)),
    );
    return h("div.banner.bad", {}, h("p", {}, sentence, moment(at), until && [" until ", moment(until)]), lift);
  };
  const draw = whenChanged((/** @type {Stop[]} */ stops) => fill(banners, stops.map(banner)));
  fill(
    control,
    button("Stop everything", () => change("POST", "/v1/stop"), "danger"),
  );
  return { control, banners, refresh: () => change("GET", "/v1/stop") };
}

/**
 * Runs `task` soon after each call, with a rest between runs that is longer for a slow one, such as a huge ledger's.
 * @param {() => Promise<unknown>} task
 */
function paced(task) {
  let [isWanted, isRunning] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    for (isRunning = true; isWanted && !running.signal.aborted;) {
      isWanted = false;
      const began = performance.now();
      await attempt(task);
      const rest = Math.max(REFRESH_MS, REST_PER_WORK * (performance.now() - began));
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    isRunning = false;
  };
}

function run() {
  const [main, count, offline] = [h("main"), h("span.count"), h("div", { role: "alert" })];
  const who = h("span.who", {}, certificate().approver);
  const stops = stopSwitch();
  const queue = new Queue((open) => {
    fill(count, open > 0 && open.toLocaleString());
    document.title = open > 0 ? `(${open}) sint` : "sint";
  });
  const links = ["Queue", "Servers", "Activity", "Access"].map((label) =>
    h("a", { href: `#/${label.toLowerCase()}` }, label, label === "Queue" && count),
  );
  const bar = h("div.bar", {}, h("span.brand", {}, logo(), "sint"), h("nav", {}, links), who, stops.control);
  fill(page, h("header.top", {}, bar, offline, stops.banners), main);

  /** @type {import("./dom.js").View | undefined} */
  let view;
  async function route() {
    const [, name, id] = location.hash.split("/");
    const make = Object.entries(VIEWS).find(([key]) => key === name)?.[1];
    for (const link of links)
      link.ariaCurrent = link.getAttribute("href") === `#/${make ? name : "queue"}` ? "page" : null;
    view = make?.();
    if (view) {
      fill(main, view.element);
      return view.refresh();
    }
    if (!queue.element.isConnected) {
      fill(main, queue.element);
      await queue.refresh();
    }
    if (name !== "approvals" || !id) return;
    // The card moves on from here, so the address must not go on naming this one.
    history.replaceState(null, "", "#/queue");
    await queue.open(id);
  }
  addEventListener("hashchange", () => attempt(route), { signal: running.signal });
  attempt(route);

  const [refreshStops, refreshView] = [paced(stops.refresh), paced(async () => view?.refresh())];
  const change = () => void Promise.all([refreshStops(), refreshView()]);
  const opened = async () => {
    await queue.reload();
    fill(offline);
    who.classList.add("live");
    change();
    attempt(finishReseals);
  };
  const lost = () => {
    who.classList.remove("live");
    if (offline.hasChildNodes()) return;
    fill(
      offline,
      h(
        "div.banner.warn",
        {},
        h("p", {}, prose("sint does not answer, so this may be out of date. Trying again; `sint console` starts it.")),
      ),
    );
  };
  /** @param {import("./api.js").Approval} changed */
  const approval = (changed) => {
    queue.update(changed);
    attempt(() => finishReseal(changed));
  };
  follow({ opened, lost, change, approval }, running.signal);
}

async function start() {
  const link = location.hash.startsWith(PAIRING) && location.hash.slice(PAIRING.length);
  if (link) history.replaceState(null, "", "/");
  addEventListener("hashchange", () => location.hash.startsWith(PAIRING) && location.reload());
  standing.addEventListener("unpaired", (event) => askToPair(messageOf(/** @type {ErrorEvent} */ (event).error)));
  if (!isSupported()) {
    return halt(
      "This browser cannot vote",
      h("p.quiet", {}, "The console needs a current browser, and HTTPS or a loopback address."),
    );
  }
  const answer = new URLSearchParams(location.search);
  const joining = link ? pair(link) : answer.has("state") ? finishSignIn(answer) : undefined;
  const fault = await joining?.then(() => undefined, messageOf);
  if (!(await resume())) return askToPair(fault);
  if (fault) toast(`${fault} This browser still acts for \`${certificate().approver}\`.`, "bad");
  run();
}

attempt(start);
