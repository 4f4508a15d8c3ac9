// Elements and words. Text only ever enters the page as a text node, so a name cannot be markup.

const find = (selector) => document.querySelector(selector);
let report; // The data, once it is unpacked.
let chosen; // The incident or outage that the page's address names, if any.
let printing = false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...children) => html("span", { class: "note" }, ...children);
// A long key wraps between its labels rather than inside one.
const wrappable = (key) => key.split(/(?<=[{,])/).map((part) => html("span", { class: "part" }, part));
const badge = (kind, text = kind) => html("span", { class: `badge ${kind}` }, text);

const whole = (count) => Math.round(count).toLocaleString("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 || noun.endsWith("s") ? "" : "s"}`;
const shorten = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);

function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 10 ** (digits - 1) && size < 1e15) return whole(value);
  const rounded = Number(value.toPrecision(digits));
  return size >= 1e15 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

const chance = (p) => (p == null ? "–" : p < 1e-99 ? "< 1e-99" : p < 1e-3 ? p.toExponential(0) : number(p, 2));

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;

function duration(length) {
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [SECOND, "s"]];
  const [size, unit] = units.find(([size]) => length >= 2 * size) ?? units.at(-1);
  return `${number(length / size, 2)} ${unit}`;
}

let zone;

// How far the report's time zone is ahead of UTC.
function offset(time) {
  zone ??= new Intl.DateTimeFormat("en-US", { timeZone: report.timezone, timeZoneName: "longOffset" });
  const [, sign, hours, minutes] = zone.format(time).match(/GMT([+-])(\d+):(\d+)/) ?? [, "+", 0, 0];
  return (sign === "-" ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
}

const wallClock = (time) => new Date(time + offset(time)).toISOString().replace("T", " ");
const moment = (time) => wallClock(time).slice(0, time % SECOND ? 23 : time % MINUTE ? 19 : 16);

// The tip goes above a finger, which would hide it, and below a mouse.
function showTip({ clientX, clientY, pointerType }, lines) {
  const tip = find("#tip");
  tip.textContent = lines.filter(Boolean).join("\n");
  tip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tip, room = document.documentElement.clientWidth - 8;
  const left = clientX + 14 + width < room ? clientX + 14 : clientX - 14 - width;
  const top = pointerType === "touch" ? clientY - 28 - height : clientY + 14;
  tip.style.left = `${Math.max(8, left)}px`;
  tip.style.top = `${Math.max(4, Math.min(top, innerHeight - height - 4))}px`;
}

const hideTip = () => (find("#tip").hidden = true);
