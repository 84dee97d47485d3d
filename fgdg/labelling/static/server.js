// Talking to the server: questions, the labels on their way to the disk, and what went wrong.

import { byId } from "./dom.js";

const STOPPED = "fgdg has stopped. Run the same command again, and open the address that it prints.";
const RESTARTED = "fgdg has been started again. Open the new address that it has printed.";

export function complain(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

/** The server's answer to an action, or without a request the content of an address. */
export async function ask(action, request) {
  const options = request && { method: "POST", body: JSON.stringify(request) };
  const response = await fetch(action, options).catch(() => Promise.reject(new Error(STOPPED)));
  if (response.ok) return response.json();
  if (response.status === 403) throw new Error(RESTARTED);
  if (response.status !== 400) throw new Error("fgdg has failed at this, and its terminal says why.");
  const message = (await response.json()).error.replaceAll("\n  ", "; ");
  throw new Error(`${message[0].toUpperCase()}${message.slice(1)}.`);
}

let waiting = 0;
let latest = Promise.resolve(true);
const history = [];

/** Whether all that was asked for so far has reached the disk. */
export const settled = () => latest;

/** Run one write after the others. Those that wait behind one that fails are dropped, since the page goes back to it. */
function inTurn(write) {
  const before = waiting ? latest : Promise.resolve(true);
  waiting += 1;
  showSaved("saving", "Saving…");
  latest = before.then(async (isWell) => {
    try {
      if (isWell) await write();
    } catch (problem) {
      complain(`That was not saved, but all the earlier labels are. ${problem.message}`);
      isWell = false;
    }
    waiting -= 1;
    if (!isWell) showSaved("failed", "Not saved");
    if (isWell) complain("");
    if (isWell && !waiting) showSaved("saved", "All saved");
    return isWell;
  });
  return latest;
}

/** Gives the labels as the server spells them once they are on the disk, or null. `restore` shows their undoing. */
export async function save(screen, cards, labels, restore) {
  let saved = null;
  await inTurn(async () => {
    const answer = await ask("label", { screen, ids: cards.map((card) => card.id), labels });
    history.push({ step: answer.step, restore });
    saved = answer.labels;
  });
  return saved;
}

export async function undo() {
  await latest;
  const last = history.pop();
  if (!last) return;
  if (await inTurn(() => ask("undo", { step: last.step }))) last.restore();
  else history.push(last);
}

/** Undoing what is out of sight would be a surprise. */
export function forgetHistory() {
  history.length = 0;
}

let newest = 0;

/** Ask for what a screen shows, and take no keys meanwhile. Gives null if it fails, or a later question has come. */
export async function load(words, action, request) {
  const own = ++newest;
  byId("busy").textContent = words;
  document.body.ariaBusy = "true";
  let answer = null;
  try {
    await latest;
    answer = await ask(action, request);
    complain("");
  } catch (problem) {
    complain(`${problem.message} The labels that were shown as saved are safe.`);
  }
  if (own !== newest) return null;
  document.body.ariaBusy = "false";
  return answer;
}

function showSaved(state, words) {
  Object.assign(byId("saved"), { className: state, textContent: words });
}

addEventListener("beforeunload", (event) => waiting && event.preventDefault());
