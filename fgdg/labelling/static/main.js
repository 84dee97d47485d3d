// Waiting for the images, going from screen to screen, and handing each key to what it is meant for.

import { byId, count, plural } from "./dom.js";
import * as picker from "./picker.js";
import * as results from "./results.js";
import * as review from "./review.js";
import { ask, complain, forgetHistory, undo } from "./server.js";
import * as sheet from "./sheet.js";
import * as viewer from "./viewer.js";

const SCREENS = { teach: sheet, check: sheet, review, results };
const STAGES = { embedding: "The model is looking at the images", "looking for bursts": "Looking for bursts" };
const MAY_REPEAT = /^(Arrow|Backspace|Page)/;

const screen = () => document.body.dataset.screen;

async function waitForSite() {
  let began = null;
  for (;;) {
    const { site, stage, done, total } = await ask("progress");
    if (site) return site;
    if (began?.stage !== stage) began = { stage, done, time: Date.now() };
    const minutes = ((Date.now() - began.time) / (done - began.done)) * ((total - done) / 60000);
    const left = minutes > 1 && minutes < Infinity ? `, about ${plural(Math.round(minutes), "minute")} left` : "";
    byId("stage").textContent = STAGES[stage] ?? "Reading the images";
    byId("done").textContent = done < total ? `${count(done)} of ${count(total)}${left}` : "";
    if (done < total) byId("progress").value = done / total;
    else byId("progress").removeAttribute("value");
    await new Promise((resume) => setTimeout(resume, 400));
  }
}

function route() {
  const name = Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "teach";
  document.body.dataset.screen = name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "step" : null;
  forgetHistory();
  SCREENS[name].show(name);
  picker.focus();
}

/** Whether the key has been dealt with. While something is typed, the keys belong to the search. */
function press(key, event) {
  if (key === "undo" && picker.isEmpty()) undo();
  else if (key === "Enter") picker.accept();
  else if (key === "Escape" && !picker.isEmpty()) picker.clear();
  else if (picker.isEmpty() && key === "-") picker.chooseUnknown();
  else if (picker.isEmpty() && SCREENS[screen()].press(key, event)) return true;
  else if (key === "ArrowUp" || key === "ArrowDown") picker.move(key === "ArrowUp" ? -1 : 1);
  else return false;
  return true;
}

function onKey(event) {
  const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey; // Windows reports AltGr as both.
  const key = isCommand ? { z: "undo", a: "all" }[event.key.toLowerCase()] : event.key;
  const isBrowsers = event.altKey && !event.ctrlKey && key.length > 1;
  if (!key || isBrowsers || event.isComposing || screen() === "results" || /^(Tab|F\d+)$/.test(key)) return;
  if (event.target.matches("select") || (event.target.matches("a, button") && [" ", "Enter"].includes(key))) return;
  // A key that is held down, or pressed before the images have come, would label what nobody has seen.
  const isBlind = document.body.ariaBusy === "true" || (event.repeat && !MAY_REPEAT.test(key));
  if (isBlind || viewer.isOpen()) {
    event.preventDefault();
    if (!isBlind) viewer.press(key);
  } else if (press(key, event)) event.preventDefault();
  else if (key.length === 1) picker.focus();
}

function listen() {
  addEventListener("hashchange", route);
  addEventListener("keydown", onKey);
  // Another tab may have answered the same images meanwhile.
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && SCREENS[screen()] === sheet) sheet.show(screen());
  });
  for (const button of document.querySelectorAll("[data-key]")) {
    button.onclick = () => {
      if (button.dataset.key !== "Enter") picker.clear();
      press(button.dataset.key);
    };
  }
  // After the mouse has been used, the keys go on labelling.
  let isByMouse = false;
  addEventListener("pointerdown", (event) => (isByMouse = event.pointerType === "mouse"), true);
  addEventListener("keydown", () => (isByMouse = false), true);
  addEventListener("click", (event) => isByMouse && !event.target.closest("#filters") && picker.focus());
  byId("filters").addEventListener("change", () => isByMouse && picker.focus());
}

try {
  const site = await waitForSite();
  const bursts = site.bursts < site.images ? ` in ${plural(site.bursts, "burst")}` : "";
  byId("site").textContent = [site.name, plural(site.images, "image") + bursts].filter(Boolean).join("  ·  ");
  byId("saved").title = `The labels are kept in ${site.folder}`;
  document.title = [site.name, "fgdg label"].filter(Boolean).join(" · ");
  sheet.prepare(site);
  listen();
  route();
} catch (problem) {
  complain(`${problem.message} If it has met a problem, its terminal says which.`);
}
