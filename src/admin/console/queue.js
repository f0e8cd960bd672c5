// The held calls: a list, and one card that votes go to. The list may change at any time; the card changes only
// when the user moves on or is done with it, and a new card takes no vote until there has been time to notice it.

import { all, ask, certificate, fromNow, vote, withQuery } from "./api.js";
import { outcome } from "./activity.js";
import { show, showArguments } from "./arguments.js";
import { attempt, badge, button, code, copyButton, fill, h, input, moment, prose, timeLeft, toast } from "./dom.js";

/** @typedef {import("./api.js").Approval} Approval */

const ARMING_MS = 700;
const LINGER_MS = 3000;
const GRANT_MS = 10 * 60_000;
const RECENT_CALLS = 5;
const PREVIEW = 80;
/** @type {Record<string, string>} */
const RISKS = { T0: "Low", T1: "Medium", T2: "High", T3: "Critical" };
const ENDINGS = {
  approved: ["good", "Approved. It runs when the caller asks again."],
  spent: ["good", "Approved, and carried out."],
  denied: ["bad", "Denied. It was not run."],
  expired: ["neutral", "Expired. It was not run."],
};

/** @param {Approval} approval */
const hasVoted = (approval) => approval.votes.some((ballot) => ballot.approver === certificate().approver);

/** @param {Approval} approval */
function awaitsMe(approval) {
  const { approver, power, names = [], groups } = certificate();
  const own = [approver, ...names].map((name) => name.toLowerCase());
  const isBarred = approval.open_to?.except.some((name) => own.includes(name.toLowerCase()));
  const isMember = groups && approval.open_to?.groups.every((group) => groups.includes(group));
  const isSeated = !isBarred && Boolean(isMember || approval.panel.includes(approver));
  return approval.status === "pending" && power === "vote" && isSeated && !hasVoted(approval);
}

/** @param {Approval} approval */
function from({ open_to, panel }) {
  if (open_to) return open_to.groups.length > 0 ? `, from ${open_to.groups.join(" and ")}` : "";
  return panel.length > 1 ? `, from ${panel.length} approvers` : "";
}

/** @param {Approval} approval */
const tally = ({ votes, needed }) => `${votes.filter((ballot) => ballot.decision === "approve").length} of ${needed}`;

/** @param {Approval} approval */
function row(approval) {
  const first = Object.values(approval.arguments ?? {}).find((value) => typeof value === "string") ?? "";
  return h(
    "a.row",
    { href: `#/approvals/${approval.id}`, tabindex: "-1" },
    badge(approval.tier, approval.tier),
    h("strong", {}, approval.tool),
    h("span.quiet", {}, hasVoted(approval) && "✓ ", approval.needed > 1 && tally(approval)),
    h("span.preview", {}, `${approval.server} · ${first.slice(0, PREVIEW)}${first.length > PREVIEW ? "…" : ""}`),
  );
}

/** @type {(title: string, ...content: (import("./dom.js").Child | import("./dom.js").Child[])[]) => HTMLElement} */
const part = (title, ...content) => h("section", {}, h("h3", {}, title), ...content);

class Card {
  #comment = input({
    "aria-label": "Comment",
    placeholder: "Comment; a denied agent reads it",
    maxlength: "1000",
  });
  #clock = h("span.clock");
  #votes = h("ul.votes");
  #recent = h("ul.recent", {}, h("li.quiet", {}, "Loading…"));
  #footer = h("footer");
  #footerState = "";
  #isArmed = false;
  #isVoting = false;
  #voted;
  /** When it last waited for this approver's vote. */
  neededAt = 0;

  /**
   * @param {Approval} approval
   * @param {(approval: Approval) => void} voted
   */
  constructor(approval, voted) {
    this.approval = approval;
    this.#voted = voted;
    const { id, tier, tool, caller, server, reasons, rule, other_parameters: others } = approval;
    this.element = h(
      `article.card.arming.${tier}`,
      { tabindex: "-1", "aria-label": "Held call" },
      h(
        "header",
        {},
        h("div.line", {}, badge(`${tier} · ${RISKS[tier]}`, tier), h("span.quiet", {}, id), this.#clock),
        h("h2", {}, tool),
        h("p.quiet", {}, h("strong", {}, caller), " asks to run this on ", h("strong", {}, server)),
      ),
      part("Arguments", showArguments(approval)),
      Object.keys(others ?? {}).length > 0 && part("Also sent", show(others)),
      part(
        "Why it is held",
        h(
          "ul.reasons",
          {},
          reasons.map((reason) => h("li", {}, prose(reason))),
        ),
      ),
      h("div.pair", {}, part("Votes", this.#votes), part("This caller’s last calls", this.#recent)),
      rule &&
        h(
          "details",
          {},
          h("summary", {}, "Allow it for good, with a rule in your policy"),
          h("pre", {}, rule),
          copyButton(rule),
        ),
      this.#footer,
    );
    this.update(approval);
    // Timers also run in a hidden tab; frames do not. So the delay starts when the card can be seen.
    requestAnimationFrame(() => setTimeout(() => this.#arm(), ARMING_MS));
    setTimeout(() => this.element.isConnected && this.#loadRecent(), ARMING_MS / 4);
  }

  #arm() {
    this.#isArmed = true;
    this.element.classList.remove("arming");
    for (const control of this.#footer.querySelectorAll("button")) control.ariaDisabled = null;
  }

  async #loadRecent() {
    try {
      const page = await ask("GET", withQuery("/v1/audit", { caller: this.approval.caller, limit: "30" }));
      /** @type {import("./api.js").Entry[]} */
      const entries = page.entries;
      const calls = entries.filter(
        ({ tool, event, approval }) => tool && event !== "vote" && approval !== this.approval.id,
      );
      const items = calls.slice(0, RECENT_CALLS).map((entry) => {
        const title = JSON.stringify(entry.arguments);
        return h("li", { title }, outcome(entry), code(entry.tool ?? ""), moment(entry.at));
      });
      fill(this.#recent, items.length > 0 ? items : h("li.quiet", {}, "None before this one."));
    } catch {
      fill(this.#recent, h("li.quiet", {}, "The ledger could not be read."));
    }
  }

  /** @param {Approval} approval */
  update(approval) {
    if (awaitsMe(this.approval)) this.neededAt = Date.now();
    this.approval = approval;
    const waiting = approval.panel.filter((name) => approval.votes.every((ballot) => ballot.approver !== name));
    if (approval.open_to) waiting.push("those who sign in");
    fill(
      this.#votes,
      h("li", {}, h("strong", {}, tally(approval)), ` needed${from(approval)}`),
      approval.votes.map(({ approver, decision, comment }) => {
        const verdict = decision === "approve" ? badge("approved", "good") : badge("denied", "bad");
        return h("li", {}, verdict, approver, comment && h("q", {}, comment));
      }),
      approval.status === "pending" && waiting.map((name) => h("li", {}, badge("waiting", "neutral"), name)),
    );
    const state = `${approval.status} ${awaitsMe(approval)}`;
    if (state !== this.#footerState) fill(this.#footer, awaitsMe(approval) ? this.#controls() : this.#standing());
    this.#footerState = state;
    this.tick();
  }

  tick() {
    fill(this.#clock, this.approval.status === "pending" && `${timeLeft(this.approval.expires_at)} left`);
  }

  #standing() {
    const { status } = this.approval;
    const waiting = hasVoted(this.approval)
      ? "Your vote is in. It waits for the others."
      : "This one is for others to decide.";
    const [tone, sentence] = status === "pending" ? ["neutral", waiting] : ENDINGS[status];
    return h(`p.ending.${tone}`, { role: "status" }, sentence);
  }

  #controls() {
    const { grantable, folder } = this.approval;
    /** @type {(label: import("./dom.js").Child[], key: string, kind?: string) => HTMLElement} */
    const control = (label, key, kind) => {
      const hint = h("kbd", { "aria-hidden": "true" }, key.toUpperCase());
      const element = button([h("span", {}, label), hint], () => this.press(key), kind);
      element.ariaKeyShortcuts = key;
      element.ariaDisabled = String(!this.#isArmed);
      return element;
    };
    return [
      this.#comment,
      h(
        "div.actions",
        {},
        control(["Approve"], "a", "primary"),
        control(["Deny"], "d", "danger"),
        grantable && control(["Allow for 10 minutes"], "t"),
        grantable && folder && control(["Allow under this folder"], "f"),
      ),
      grantable &&
        h(
          "p.hint",
          {},
          "“Allow” also lets this caller use this tool unasked for 10 minutes",
          folder ? [": anywhere, or only under ", code(folder)] : ".",
        ),
    ];
  }

  /** @param {string} key */
  async press(key) {
    if (key === "c") return this.#comment.focus();
    const { caller, server, tool, definition, grantable, folder } = this.approval;
    const grant = { caller, server, tool, definition, until: fromNow(GRANT_MS) };
    if (key === "a") await this.#vote("approve");
    if (key === "d") await this.#vote("deny");
    if (key === "t" && grantable) await this.#vote("approve", grant);
    if (key === "f" && grantable && folder) await this.#vote("approve", { ...grant, under: folder });
  }

  /** @type {(decision: "approve" | "deny", grant?: object) => Promise<void>} */
  async #vote(decision, grant) {
    if (!this.#isArmed || this.#isVoting || !awaitsMe(this.approval)) return;
    this.#isVoting = true;
    try {
      this.#voted(await vote(this.approval, decision, { comment: this.#comment.value.trim() || undefined, grant }));
      toast(
        `You ${decision === "deny" ? "denied" : "approved"} \`${this.approval.tool}\`${grant ? ", with a grant" : ""}`,
      );
    } finally {
      this.#isVoting = false;
    }
  }
}

export class Queue {
  /** @type {Map<string, {approval: Approval, row: HTMLElement}>} The pending requests, oldest first. */
  #open = new Map();
  /** @type {Card | undefined} */
  #card;
  #rows = h("div.rows", { tabindex: "-1" });
  #stage = h("div.stage");
  #counted;

  /** @param {(count: number) => void} counted Told how many are open. */
  constructor(counted) {
    this.#counted = counted;
    const keys = h("p.hint.keys", {}, h("kbd", {}, "J"), h("kbd", {}, "K"), " move ", h("kbd", {}, "C"), " comment");
    this.element = h(
      "div.queue.idle",
      {},
      this.#stage,
      h("aside", {}, h("div.line", {}, h("h1", {}, "Waiting"), keys), this.#rows),
    );
    document.addEventListener("keydown", (event) => this.#key(event));
    setInterval(() => this.#tick(), 1000);
  }

  async reload() {
    /** @type {Approval[]} */
    const pending = await all("approvals", { status: "pending", limit: "1000" });
    const ids = new Set(pending.map(({ id }) => id));
    for (const [id, { row }] of this.#open) {
      if (ids.has(id)) continue;
      row.remove();
      this.#open.delete(id);
    }
    for (const approval of pending) this.#place(approval);
    const shown = this.#card?.approval.id;
    if (shown && !ids.has(shown)) await attempt(async () => this.#place(await ask("GET", `/v1/approvals/${shown}`)));
    if (!this.#card) this.#show(pending.find(awaitsMe) ?? pending[0]);
    this.#count();
  }

  /** @param {Approval} approval */
  update(approval) {
    this.#place(approval);
    this.#count();
    if (this.#card ? awaitsMe(approval) && this.#isDone() : approval.status === "pending") this.#show(approval);
  }

  /** @param {string} id */
  async open(id) {
    if (this.#card?.approval.id !== id) {
      this.#show(this.#open.get(id)?.approval ?? (await ask("GET", `/v1/approvals/${encodeURIComponent(id)}`)));
    }
    this.#focus();
  }

  /** Arms the card anew, for when the queue comes back into view. */
  async refresh() {
    if (!this.#card) return;
    const others = Array.from(this.#open.values(), ({ approval }) => approval);
    this.#show(this.#isDone() ? (others.find(awaitsMe) ?? others[0]) : this.#card.approval);
  }

  /** A card that was settled under the user's hands stays for a while, and so takes the keys meant for it. */
  #isDone() {
    return !this.#card || (!awaitsMe(this.#card.approval) && Date.now() - this.#card.neededAt > LINGER_MS);
  }

  /** @param {Approval} approval */
  #place(approval) {
    const known = this.#open.get(approval.id);
    if (approval.status === "pending") {
      const fresh = row(approval);
      if (known) known.row.replaceWith(fresh);
      else this.#rows.append(fresh);
      this.#open.set(approval.id, { approval, row: fresh });
    } else {
      known?.row.remove();
      this.#open.delete(approval.id);
    }
    if (this.#card?.approval.id !== approval.id) return;
    this.#card.update(approval);
    this.#open.get(approval.id)?.row.setAttribute("aria-current", "true");
  }

  #count() {
    this.#counted(this.#open.size);
  }

  /** @param {Approval | undefined} approval */
  #show(approval) {
    this.#rows.querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.element.classList.toggle("idle", !approval);
    this.#card = approval && new Card(approval, (after) => this.#voted(after));
    const calm = [
      h("h1", {}, "Nothing is waiting"),
      h("p.quiet", {}, "A call that needs you appears here as it is made."),
    ];
    fill(this.#stage, this.#card?.element ?? h("div.blank", {}, h("img", { src: "/console/icon.svg", alt: "" }), calm));
    const current = approval && this.#open.get(approval.id)?.row;
    current?.setAttribute("aria-current", "true");
    if (current) this.#rows.scrollTop = current.offsetTop - this.#rows.clientHeight / 2;
  }

  #focus() {
    this.#card?.element.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  /** @param {Approval} approval */
  #voted(approval) {
    // The stream may be ahead of this answer.
    const known = this.#open.get(approval.id)?.approval;
    if (known && known.votes.length <= approval.votes.length) this.update(approval);
    if (this.#card?.approval.id !== approval.id) return;
    const next = Array.from(this.#open.values(), (open) => open.approval).find(awaitsMe);
    if (next) this.#show(next);
    else this.#card.neededAt = 0;
    this.#focus();
  }

  /** @param {number} step */
  #move(step) {
    const open = Array.from(this.#open.values(), ({ approval }) => approval);
    const at = open.findIndex(({ id }) => id === this.#card?.approval.id);
    const next = open[at < 0 ? 0 : at + step];
    if (next) this.#show(next);
    this.#focus();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (!this.element.isConnected || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target instanceof HTMLInputElement) {
      if (event.key === "Escape" || event.key === "Enter") this.#card?.element.focus({ preventScroll: true });
      return;
    }
    const key = event.key.toLowerCase();
    if (key === "j" || key === "k") this.#move(key === "j" ? 1 : -1);
    else if (!event.repeat) attempt(() => this.#card?.press(key));
    if (key === "c") event.preventDefault();
  }

  #tick() {
    const now = Date.now();
    for (const { approval } of this.#open.values()) {
      if (Date.parse(approval.expires_at) <= now) this.update({ ...approval, status: "expired" });
    }
    this.#card?.tick();
  }
}
