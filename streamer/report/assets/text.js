// Elements and words. Text only ever enters the page as a text node, so a name cannot be markup.

const find = (selector) => document.querySelector(selector);
let report; // the data, once unpacked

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

const whole = (count) => Math.round(count).toLocaleString("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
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
const moment = (time) => wallClock(time).slice(0, time % SECOND ? 23 : 19);

function showTip(event, lines) {
  const tip = find("#tip");
  tip.textContent = lines.filter(Boolean).join("\n");
  tip.hidden = false;
  const left = event.clientX + 14, fits = left + tip.offsetWidth < innerWidth - 20;
  tip.style.left = `${fits ? left : Math.max(0, event.clientX - 14 - tip.offsetWidth)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

const hideTip = () => (find("#tip").hidden = true);
