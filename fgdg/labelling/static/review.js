// Review: pages of images, of which many can be selected and corrected at once.

import { about, breakable, byId, count, element, percent, picture } from "./dom.js";
import * as picker from "./picker.js";
import { load, save } from "./server.js";
import * as viewer from "./viewer.js";

const EVERY = { label: "All classes", status: "Any status", camera: "All cameras", day: "All days" };
const MEANINGS = {
  sure: "Seldom wrong",
  likely: "The model is confident, but no check has borne that out yet",
  group: "Only its group is sure",
  unsure: "It could be several classes",
  unknown: "It resembles no class",
  labelled: "A person has labelled it",
};

const grid = byId("grid");
const menus = [...byId("filters").querySelectorAll("select[name]")];
const filters = {};
let page = { cards: [] };
let starts = [0];
let selected = new Set();
let place = 0;

export function show() {
  return turnTo([0], true);
}

export function press(key, event) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  if (!page.cards.length) return false;
  if (step) goTo(Math.max(0, Math.min(page.cards.length - 1, place + step)), event?.shiftKey);
  else if (key === " ") toggle(place);
  else if (key === "all") selectAll();
  else if (key === "Delete") takeBack();
  else if (key === "Escape") select([]);
  else if (key === "+") viewer.open(page.cards[place]);
  else if (key === "PageDown") byId("later").click();
  else if (key === "PageUp") byId("earlier").click();
  else return false;
  return true;
}

/** `places` are the starts of all the pages up to the wanted one. */
async function turnTo(places, learn = false) {
  const request = { filters, order: byId("order").value, start: places.at(-1), learn };
  const answer = await load("Sorting the images…", "review", request);
  if (!answer) return;
  starts = places;
  picker.setClasses(answer.classes);
  present(answer);
}

function present(next) {
  page = next;
  for (const menu of menus) drawMenu(menu, page.choices[menu.name]);
  grid.replaceChildren(
    ...page.cards.map((card, own) =>
      element(
        "figure",
        { role: "option", onclick: (event) => click(own, event), ondblclick: () => viewer.open(card) },
        picture(card.id, "small"),
        element("figcaption"),
      ),
    ),
  );
  grid.scrollTop = 0;
  const range = `${count(page.before + 1)} to ${count(page.before + page.cards.length)} of ${count(page.total)}`;
  byId("range").textContent = page.cards.length ? range : "No image passes these filters";
  byId("earlier").disabled = starts.length < 2;
  byId("later").disabled = page.next === null;
  place = 0;
  select([]);
}

function drawMenu(menu, choices) {
  const chosen = filters[menu.name];
  const isListed = chosen === undefined || choices.some(([value]) => value === chosen);
  const listed = isListed ? choices : [[chosen, 0], ...choices];
  const options = listed.map(([value, size]) => new Option(`${value} (${count(size)})`, value, false, value === chosen));
  menu.replaceChildren(new Option(EVERY[menu.name], ""), ...options);
  menu.parentElement.hidden = !listed.length;
}

function click(own, event) {
  if (event.shiftKey) return goTo(own, true);
  place = own;
  toggle(own);
}

function goTo(next, isSelecting) {
  const run = page.cards.slice(Math.min(place, next), Math.max(place, next) + 1);
  place = next;
  select(isSelecting ? [...selected, ...run] : selected);
  grid.children[place].scrollIntoView({ block: "nearest" });
}

function toggle(own) {
  if (!selected.delete(page.cards[own])) selected.add(page.cards[own]);
  select(selected);
}

function selectAll() {
  select(selected.size === page.cards.length ? [] : page.cards);
}

function select(cards) {
  selected = new Set(cards);
  const labels = new Set(marked().map((card) => card.label));
  const like = labels.size === 1 ? [...labels][0] : null;
  const keep = { name: null, like, text: selected.size > 1 ? "Their labels are right" : "Its label is right" };
  const question = selected.size > 1 ? `The ${count(selected.size)} selected images show` : "The marked image shows";
  picker.pose(question, [keep], give);
  byId("all").textContent = selected.size && selected.size === page.cards.length ? "Select none" : "Select all on this page";
  drawCards();
}

function drawCards() {
  page.cards.forEach((card, own) => {
    const figure = grid.children[own];
    const state = card.saving ? "saving" : card.status === "labelled" ? "saved" : "open";
    const facts = state === "open" && card.probability !== null ? `${card.status}, ${percent(card.probability)}` : card.status;
    figure.className = `${state}${own === place ? " cursor" : ""}`;
    figure.ariaSelected = selected.has(card);
    figure.title = [card.label, MEANINGS[card.status], about(card)].filter(Boolean).join("\n");
    figure.lastChild.replaceChildren(
      element("b", {}, ...breakable(card.saving ?? card.label ?? "no animal")),
      element("span", { className: "note" }, card.saving ? "saving…" : facts),
    );
  });
}

const marked = () => (selected.size ? [...selected] : page.cards.slice(place, place + 1));

/** The model's own labels come back, so the page is asked for again. */
async function takeBack() {
  const cards = marked().filter((card) => card.status === "labelled");
  const ownStarts = starts;
  const again = () => document.body.dataset.screen === "review" && turnTo(ownStarts);
  if (cards.length && (await save("review", cards, cards.map(() => null), again))) again();
}

/** Without a name, each image gets the label that it shows. */
async function give(name) {
  const own = page;
  const ownStarts = starts;
  const cards = marked().filter((card) => !card.saving && (name ?? card.label));
  if (!cards.length) return;
  const before = cards.map(({ label, status }) => ({ label, status }));
  const labels = cards.map((card) => name ?? card.label);
  cards.forEach((card, at) => (card.saving = labels[at]));
  const step = selected.size ? 0 : 1;
  selected.clear();
  goTo(Math.min(place + step, page.cards.length - 1));
  const saved = await save("review", cards, labels, () => {
    cards.forEach((card, at) => Object.assign(card, before[at]));
    starts = ownStarts;
    if (page !== own) present(own);
    select(cards);
  });
  cards.forEach((card, at) => Object.assign(card, { saving: null }, saved && { label: saved[at], status: "labelled" }));
  if (page !== own || document.body.dataset.screen !== "review") return;
  if (!saved) return select(cards);
  picker.addClass(saved[0]);
  drawCards();
}

for (const menu of menus) {
  menu.onchange = () => {
    if (menu.selectedIndex) filters[menu.name] = menu.value;
    else delete filters[menu.name];
    turnTo([0]);
  };
}
byId("order").onchange = () => turnTo([0]);
byId("all").onclick = selectAll;
byId("earlier").onclick = () => turnTo(starts.slice(0, -1));
byId("later").onclick = () => turnTo([...starts, page.next]);
