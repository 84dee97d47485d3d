// The list of classes beside the images, and the field that searches it.

import { breakable, byId, count, element, picture } from "./dom.js";

export const UNKNOWN = "unknown";
const MOST_SHOWN = 50;

const field = byId("search");
let classes = [];
let offered = [];
let options = [];
let active = -1;
let choose = () => {};

const plain = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

export const isEmpty = () => !field.value;
export const focus = () => field.focus({ preventScroll: true });

/** Each class gets a number, so that three keys reach any of 99, however alike their names are. */
export function setClasses(given) {
  const areNumbers = given.slice(1).every(({ name }) => /^\d+$/.test(name));
  classes = given.map((own, place) => ({ ...own, plain: plain(own.name), number: areNumbers ? "" : String(place) }));
}

/** Make a class that has just been added known to the list. */
export function addClass(name) {
  if (!name || classes.some((own) => own.name === name)) return;
  setClasses([...classes, { name, examples: [] }]);
  if (isEmpty()) refresh();
}

/**
 * Ask afresh. Each of `first` is listed above the classes until something is typed. It has the `name` that is chosen,
 * and perhaps a `text`, a `note`, a `heading`, and the class that it looks `like`.
 */
export function pose(question, first, onChoice) {
  byId("question").textContent = question;
  offered = first;
  choose = onChoice;
  clear();
}

export function clear() {
  field.value = "";
  refresh();
}

export function move(step) {
  highlight(Math.max(0, Math.min(options.length - 1, active + step)));
}

/** A new class takes a second Enter, so that a slip does not become one. */
export function accept() {
  if (active >= 0) choose(options[active].name);
  else if (!isEmpty() && options.length) highlight(0);
}

export const chooseUnknown = () => choose(UNKNOWN);

/** From 0 for the best match. -1 is none. */
function rank(own, typed) {
  const words = own.plain.split(/[ .]/);
  const parts = typed.split(" ");
  return [
    () => own.name === field.value,
    () => own.plain === typed,
    () => own.number === typed,
    () => own.plain.startsWith(typed),
    () => parts.every((part) => words.some((word) => word.startsWith(part))),
    () => words.map((word) => word[0]).join("").startsWith(typed),
    () => parts.every((part) => own.plain.includes(part)),
  ].findIndex((matches) => matches());
}

function matching(typed) {
  const guessed = (own) => (offered.findIndex(({ name }) => name === own.name) + 1 || Number.MAX_SAFE_INTEGER);
  return classes
    .map((own) => ({ ...own, rank: rank(own, typed) }))
    .filter((own) => own.rank >= 0)
    .sort((one, other) => one.rank - other.rank || guessed(one) - guessed(other));
}

function refresh() {
  const typed = plain(field.value);
  const found = typed ? matching(typed) : [...classes.slice(1), ...classes.slice(0, 1)];
  const first = typed ? [] : offered.map((own) => ({ ...classes.find(({ name }) => name === (own.like ?? own.name)), ...own }));
  options = [...first, ...found.slice(0, MOST_SHOWN)];
  if (!typed && found.length) options[first.length] = { ...found[0], heading: "All classes" };
  if (typed && !found.some((own) => own.plain === typed)) {
    const name = field.value.trim();
    options.push({ name, text: `Add the new class “${name}”`, isNew: true });
  }
  const hidden = found.length - MOST_SHOWN;
  byId("options").replaceChildren(
    ...options.flatMap((option, place) => [
      ...(option.heading ? [element("p", { className: "heading" }, option.heading)] : []),
      row(option, place),
    ]),
    ...(hidden > 0 ? [element("p", { className: "heading" }, `Type to find the other ${count(hidden)}`)] : []),
  );
  byId("options").scrollTop = 0;
  highlight(first.length || (typed && found.length) ? 0 : -1);
}

function row(option, place) {
  const note = option.note ?? (option.name === UNKNOWN && "none of these");
  const made = element(
    "div",
    { id: `option-${place}`, role: "option", onclick: () => choose(option.name), onmousemove: () => showExamples(option) },
    element("span", { className: "code" }, option.isNew ? "+" : option.number),
    option.examples && element("span", { className: "icon" }, option.examples[0] && picture(option.examples[0], "small")),
    element("span", { className: "name" }, ...breakable(option.text ?? option.name)),
    note && element("span", { className: "note" }, note),
  );
  made.dataset.name = option.name ?? "";
  return made;
}

function highlight(place) {
  active = place;
  for (const own of byId("options").querySelectorAll("[role=option]")) {
    own.ariaSelected = own.id === `option-${place}`;
  }
  field.setAttribute("aria-activedescendant", place < 0 ? "" : `option-${place}`);
  if (place > 0) byId(`option-${place}`).scrollIntoView({ block: "nearest" });
  showExamples(options[place]);
}

let exemplified = null;

function showExamples(option = {}) {
  if (option === exemplified) return;
  exemplified = option;
  let words = "Point at a class, or type it, to see examples";
  if (option.examples) words = `${option.examples.length ? "Examples" : "There is no example yet"} of ${option.like ?? option.name}`;
  if (option.isNew) words = "Press Enter while it is marked to add it";
  byId("examples-of").textContent = words;
  byId("example-pictures").replaceChildren(...(option.examples ?? []).map((id) => picture(id, "small")));
}

field.oninput = refresh;
byId("options").onmouseleave = () => showExamples(options[active]);
