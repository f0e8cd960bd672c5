// Makes a call's arguments readable. Every key and value is shown: a name only decides how.

import { Spelled } from "./api.js";
import { button, counted, fill, h, prose } from "./dom.js";

/** @typedef {[sign: string, text: string]} Line */

const CODE = /^(command|cmd|script|code|query|sql|statement|expression|function)$/i;
const EDITS = [
  ["oldText", "newText"],
  ["old_text", "new_text"],
  ["old_string", "new_string"],
  ["old_str", "new_str"],
];
const CHARACTERS_AT_ONCE = 20_000;
const ITEMS_AT_ONCE = 300;
const LARGEST_COMPARISON = 1_000_000;
const SHORT = 200;
const DEEPEST = 6;

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
const isRecord = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Spelled);

/** @param {unknown} value */
const isBulky = (value) =>
  typeof value === "string" ? value.length > SHORT || value.includes("\n") : Array.isArray(value) || isRecord(value);

/**
 * Fills `element` a part at a time, so that a huge value cannot freeze the page, and says how much is still to come.
 * @param {HTMLElement} element
 * @param {{length: number, step: number, unit: string}} size
 * @param {(from: number, to: number) => import("./dom.js").Child[]} draw
 * @param {number} from
 */
function inParts(element, size, draw, from = 0) {
  const to = Math.min(size.length, from + size.step);
  const part = h("span");
  fill(part, draw(from, to));
  element.append(...part.childNodes);
  if (to < size.length) {
    const showMore = () => {
      more.remove();
      inParts(element, size, draw, to);
    };
    const more = button(`${counted(size.length - to, size.unit)} not shown yet. Show more`, showMore, "more");
    element.append(more);
  }
  return element;
}

/** @type {(selector: string, value: string) => HTMLElement} */
function text(selector, value) {
  const size = { length: value.length, step: CHARACTERS_AT_ONCE, unit: "character" };
  return inParts(h(selector), size, (from, to) => [value.slice(from, to)]);
}

/** @type {<T>(selector: string, items: T[], unit: string, draw: (item: T) => HTMLElement) => HTMLElement} */
function list(selector, items, unit, draw) {
  const size = { length: items.length, step: ITEMS_AT_ONCE, unit };
  return inParts(h(selector), size, (from, to) => items.slice(from, to).map(draw));
}

/**
 * By the longest common subsequence. Texts too long for that are shown as wholly replaced.
 * @type {(before: string[], after: string[]) => Line[]}
 */
function compare(before, after) {
  if (before.length * after.length > LARGEST_COMPARISON) return [...compare(before, []), ...compare([], after)];
  const common = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1));
  for (let old = before.length - 1; old >= 0; old--) {
    for (let now = after.length - 1; now >= 0; now--) {
      common[old][now] =
        before[old] === after[now]
          ? common[old + 1][now + 1] + 1
          : Math.max(common[old + 1][now], common[old][now + 1]);
    }
  }
  /** @type {Line[]} */
  const lines = [];
  for (let old = 0, now = 0; old < before.length || now < after.length;) {
    if (before[old] === after[now]) {
      lines.push([" ", before[old++]]);
      now++;
    } else if (now === after.length || (old < before.length && common[old + 1][now] >= common[old][now + 1])) {
      lines.push(["-", before[old++]]);
    } else {
      lines.push(["+", after[now++]]);
    }
  }
  return lines;
}

/** @param {Line[]} lines */
function diff(lines) {
  return list("div.diff", lines, "line", ([sign, line]) =>
    h(sign === "+" ? "ins" : sign === "-" ? "del" : "div", {}, h("span.sign", {}, sign), text("span", line)),
  );
}

/**
 * A report of sint's, in which indented lines with a sign are a diff.
 * @param {string} report
 */
export function showReport(report) {
  return report.split(/((?:^ *[-+ ] .*\n?)+)/m).map((part, at) => {
    if (at % 2 === 0) return part.trim() !== "" && h("p.report", {}, prose(part.trim()));
    const margin = /^( *)[-+] /m.exec(part)?.[1].length ?? 0;
    return diff(
      part
        .trimEnd()
        .split("\n")
        .map((line) => [line.charAt(margin), line.slice(margin + 1)]),
    );
  });
}

/** @type {(value: Record<string, unknown>, depth: number) => HTMLElement} */
function record(value, depth) {
  const [old, now] = EDITS.find((keys) => keys.every((key) => typeof value[key] === "string")) ?? [];
  /** @type {(name: string, shown: HTMLElement) => HTMLElement} */
  const member = (name, shown) => h("div", {}, h("dt", {}, name), h("dd", {}, shown));
  const keys = Object.keys(value).filter((key) => key !== now);
  // Short values come first, so that a path is not lost below the content written to it.
  keys.sort((one, other) => Number(isBulky(value[one])) - Number(isBulky(value[other])));
  return list("dl.members", keys, "key", (key) => {
    if (now && key === old) {
      return member(`${old} → ${now}`, diff(compare(String(value[key]).split("\n"), String(value[now]).split("\n"))));
    }
    return member(key, show(value[key], key, depth + 1));
  });
}

/** @type {(value: unknown, name?: string, depth?: number) => HTMLElement} */
export function show(value, name = "", depth = 0) {
  if (value instanceof HTMLElement) return value;
  if (typeof value === "string" && value !== "") {
    return text(CODE.test(name) ? "pre.command" : value.includes("\n") ? "pre" : "span.string", value);
  }
  if (depth < DEEPEST && Array.isArray(value) && value.length > 0) {
    return list("ol.items", value, "item", (item) => h("li", {}, show(item, name, depth + 1)));
  }
  if (depth < DEEPEST && isRecord(value) && Object.keys(value).length > 0) return record(value, depth);
  return text("span.literal", JSON.stringify(value));
}

/** @param {import("./api.js").Approval} approval */
export function showArguments({ caller, tool, arguments: given }) {
  const isReseal = caller === "sint" && tool === "reseal" && isRecord(given) && typeof given.changes === "string";
  return show(isReseal ? { ...given, changes: h("div.drift", {}, showReport(String(given.changes))) } : given);
}
