// Builds elements. Every string becomes text through `visible`, so no view can show foreign text in any other way.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | boolean | undefined | ((event: Event) => unknown)>} Attributes */
/** @typedef {{element: HTMLElement, refresh: () => Promise<void>}} View */

const UNSEEN = /((?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const TOAST_MS = 5000;

/**
 * Text in which each character that would be invisible, or would reorder others, is a badge with its code point.
 * @param {string} text
 */
function visible(text) {
  const fragment = new DocumentFragment();
  text.split(UNSEEN).forEach((part, at) => {
    if (at % 2 === 0) return fragment.append(part);
    const point = (part.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
    fragment.append(h("span.unseen", { title: "An invisible character" }, `U+${point}`));
  });
  return fragment;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat()) {
    if (child) fragment.append(typeof child === "string" && UNSEEN.test(child) ? visible(child) : child);
  }
  element.replaceChildren(fragment);
}

/**
 * @param {string} selector A tag and its classes, such as `p.quiet`.
 * @param {Attributes} attributes A function listens for the event of that name; if it fails, the user is told.
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElement}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, (event) => attempt(() => value(event)));
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/** @param {Attributes} attributes */
export const input = (attributes) =>
  /** @type {HTMLInputElement} */ (h("input", { autocomplete: "off", ...attributes }));

/**
 * @param {string[][]} options Each one's value and label.
 * @param {string} [chosen]
 */
export function select(options, chosen) {
  const children = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return /** @type {HTMLSelectElement} */ (h("select", {}, children));
}

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** @type {(label: Child | Child[], click: () => unknown, kind?: string) => HTMLElement} */
export const button = (label, click, kind = "plain") => h(`button.${kind}`, { type: "button", click }, label);

/** @type {(text: string, tone: string) => HTMLElement} */
export const badge = (text, tone) => h(`span.badge.${tone}`, {}, text);

/** @type {(text: string) => HTMLElement} */
export const code = (text) => h("code", {}, text);

/** @type {(title: string, about: string) => HTMLElement} */
export const heading = (title, about) => h("div.heading", {}, h("h1", {}, title), h("p.quiet", {}, about));

/**
 * One of sint's own sentences, which put names between backticks.
 * @param {string} text
 */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? code(part) : part));

/**
 * @param {string[]} columns
 * @param {(Child | Child[])[][]} rows
 * @param {string} empty What to say if there are none.
 */
export function table(columns, rows, empty) {
  if (rows.length === 0) return h("p.none", {}, empty);
  const head = h(
    "tr",
    {},
    columns.map((column) => h("th", { scope: "col" }, column)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, at) => h("td", { "data-column": columns[at] }, cell)),
    ),
  );
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/**
 * Wraps `draw` so that it is skipped for the same data, which would only cost the user their focus and selection.
 * @template T
 * @param {(data: T) => void} draw
 * @returns {(data: T) => void}
 */
export function whenChanged(draw) {
  let drawn = "";
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) draw(data);
    drawn = text;
  };
}

let toastTimer = 0;

/** @type {(message: string, tone?: string) => void} */
export function toast(message, tone = "good") {
  const place = /** @type {HTMLElement} */ (document.getElementById("toast"));
  fill(place, h(`p.${tone}`, {}, prose(message)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), tone === "good" ? TOAST_MS : 2 * TOAST_MS);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), "bad");
  }
}

/** @param {string} text */
export function copyButton(text) {
  return button("Copy", () => navigator.clipboard.writeText(text).then(() => toast("Copied")));
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const CALENDAR = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} time */
export function moment(time) {
  const date = new Date(time);
  const format = date.toDateString() === new Date().toDateString() ? CLOCK : CALENDAR;
  return h("time", { datetime: time, title: time }, format.format(date));
}

/** @param {string} time */
export function timeLeft(time) {
  const seconds = Math.max(0, Math.round((Date.parse(time) - Date.now()) / 1000));
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
}

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString()} ${count === 1 ? one : many}`;
