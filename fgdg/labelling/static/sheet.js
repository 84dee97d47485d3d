// Teach and Check: a dozen images, one after the other. Only those of Teach come with guesses.

import { about, breakable, byId, count, element, percent, picture, plural } from "./dom.js";
import * as picker from "./picker.js";
import { ask, load, save, settled } from "./server.js";
import * as viewer from "./viewer.js";

const SKIPPED = "";
const ENOUGH_TO_TEACH = 60;
const FEWEST_FOR_ADVICE = 12;

// A card's `label` is what the disk holds, and its `saving` the one that is on its way there.
let sheet = { screen: null, cards: [] };
let place = 0;
let canLearn = true;

const isOpen = (card) => (card.saving ?? card.label ?? null) === null;
const isShown = (own) => own === sheet && document.body.dataset.screen === own.screen;

export function prepare(site) {
  canLearn = site.can_learn;
}

/** Show the round in hand. With `skipped`, show the audit's skipped images, after that many of them. */
export async function show(screen, skipped = null) {
  if (screen !== sheet.screen) present({ screen, cards: [], isEmpty: true }, 0);
  const answer = await load(screen === "teach" ? "The model is choosing what to ask…" : "Drawing images…", screen, { skipped });
  if (!answer) return;
  if (skipped !== null && !answer.cards.length) return show(screen);
  picker.setClasses(answer.classes);
  present({ ...answer, screen, skipped }, Math.max(0, answer.cards.findIndex(isOpen)));
}

export function press(key) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (!sheet.cards.length) return false;
  if (step) goTo((place + step + sheet.cards.length) % sheet.cards.length);
  else if (key === "?") give(SKIPPED);
  else if (key === "+" || key === " ") viewer.open(sheet.cards[place]);
  else return false;
  return true;
}

function present(next, at) {
  sheet = next;
  const isTeaching = sheet.screen === "teach";
  byId("task").textContent = isTeaching ? "Is the model's guess right?" : "What does this image show?";
  byId("advice").replaceChildren(...(isTeaching ? adviceOnTeaching() : []));
  byId("standing").hidden = isTeaching;
  byId("skipped").hidden = true;
  byId("finished").hidden = sheet.cards.length > 0 || Boolean(sheet.isEmpty);
  byId("finished").replaceChildren("Every burst has a label, or was skipped. ", link("#results", "See the results"), ".");
  byId("strip").replaceChildren(
    ...sheet.cards.map((card, own) =>
      element("figure", { role: "option", onclick: () => goTo(own) }, picture(card.id, "medium"), element("figcaption")),
    ),
  );
  goTo(at);
  if (!isTeaching && !sheet.isEmpty) updateStanding();
}

const link = (href, words) => element("a", { href }, words);

function adviceOnTeaching() {
  if (!canLearn) return ["This kind of model cannot learn from labels, so go on to ", link("#check", "Check"), "."];
  if (!sheet.taught) return ["Press Enter if it is, or else type the right class. The model learns after each dozen."];
  const learnt = `It has ${plural(sheet.taught, "label")} to learn from, and asks about what it is least sure of. `;
  if (sheet.taught < ENOUGH_TO_TEACH) return [learnt, `About ${ENOUGH_TO_TEACH} are a good start.`];
  return [learnt, "Now ", link("#check", "check how good it is"), ", and come back if it needs more."];
}

function goTo(next) {
  place = next;
  const card = sheet.cards[place];
  byId("current").replaceChildren(...(card ? [picture(card.id, "medium")] : []));
  byId("about").textContent = card ? `${place + 1} of ${sheet.cards.length}  ·  ${about(card)}` : "";
  byId("frames").replaceChildren(...(card?.frames.length > 1 ? framesOf(card) : []));
  const guesses = (card?.guesses ?? []).map(({ name, share }) => ({ name, note: percent(share) }));
  if (guesses.length) guesses[0].heading = "The model's guesses";
  const own = card?.label ? [{ name: card.label, heading: "Your label" }] : [];
  picker.pose("This image shows", [...own, ...guesses], give);
  drawCaptions();
  byId("strip").children[place]?.scrollIntoView({ block: "nearest", inline: "nearest", container: "nearest" });
}

function framesOf(card) {
  const frames = card.frames.map((id) =>
    Object.assign(picture(id, "small"), { className: id === card.id ? "own" : "", onclick: () => viewer.open(card, id) }),
  );
  return [element("p", { className: "note" }, "Same burst"), ...frames];
}

function drawCaptions() {
  sheet.cards.forEach((card, own) => {
    const figure = byId("strip").children[own];
    const guess = card.guesses ? `${card.guesses[0].name}?` : "";
    const words = card.saving ?? card.label ?? guess;
    const state = isOpen(card) ? "open" : card.saving != null ? "saving" : card.label ? "saved" : "skipped";
    Object.assign(figure, { className: state, ariaSelected: own === place, title: words });
    figure.lastChild.replaceChildren(...breakable(state === "skipped" ? "skipped" : words));
  });
}

async function give(name) {
  const own = sheet;
  const at = place;
  const card = own.cards[at];
  if (!card || card.saving != null) return;
  const before = card.label;
  card.saving = name;
  const order = own.cards.map((_, step) => (at + 1 + step) % own.cards.length);
  goTo(order.find((other) => isOpen(own.cards[other])) ?? at);
  const saved = await save(own.screen, [card], [name], () => {
    card.label = before;
    present(own, at);
  });
  card.saving = null;
  if (saved) card.label = saved[0] || (before ?? SKIPPED); // Skipping takes no label away.
  if (!isShown(own)) return;
  if (!saved) return goTo(Math.min(at, place));
  picker.addClass(saved[0]);
  drawCaptions();
  if (own.cards.some((other) => (other.label ?? null) === null)) return own.screen === "check" && updateStanding();
  const passedOver = own.cards.filter((other) => other.label === SKIPPED).length;
  show(own.screen, own.skipped === null ? null : own.skipped + passedOver);
}

let isUpdating = false;
let isStale = false;

/** The figures may take longer than a label does, so only one question for them is open at a time. */
async function updateStanding() {
  isStale = true;
  if (isUpdating) return;
  isUpdating = true;
  while (isStale) {
    isStale = false;
    await settled();
    const standing = await ask("standing", {}).catch(() => null); // The next label reports a stopped server.
    if (standing && sheet.screen === "check") drawStanding(standing);
  }
  isUpdating = false;
}

function adviceOnChecking({ audited, likely, settling, outlook }) {
  if (audited < FEWEST_FOR_ADVICE) {
    return ["These are drawn at random, and the model's guess is hidden. Stop when you like: the figures stay valid."];
  }
  const [labels, width] = outlook ?? [];
  const more = outlook ? `Another ${plural(labels, "label")} would narrow the range to about ±${Math.round(50 * width)} points. ` : "";
  return [more, likely ? `${settling} ` : "", link("#results", "See the results"), " at any time."];
}

function drawStanding(standing) {
  const { accuracy, audited, skipped, sure } = standing;
  const { estimate, low, high } = accuracy ?? { estimate: 0, low: 0, high: 1 };
  byId("accuracy").textContent = accuracy ? percent(estimate) : "–";
  byId("interval").textContent = accuracy ? `(${percent(low)} to ${percent(high)})` : "not measured yet";
  Object.assign(byId("band").style, { left: percent(low), width: percent(high - low) });
  Object.assign(byId("mark").style, { left: percent(estimate), visibility: accuracy ? "" : "hidden" });
  byId("sure").textContent = percent(sure);
  byId("audited").textContent = count(audited);
  byId("advice").replaceChildren(...adviceOnChecking(standing));
  byId("skipped").hidden = !skipped || sheet.skipped !== null;
  byId("skipped").textContent = `Look again at ${plural(skipped, "skipped image")}, to narrow the range`;
}

byId("skipped").onclick = () => show("check", 0).then(picker.focus);
byId("current").onclick = () => press("+");
