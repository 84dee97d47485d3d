// The large view of an image, in which the arrows go through the frames of its burst.

import { about, byId, picture } from "./dom.js";

const dialog = byId("viewer");
let card = null;
let place = 0;

export const isOpen = () => dialog.open;

export function open(shown, frame = shown.id) {
  card = shown;
  place = card.frames.indexOf(frame);
  dialog.showModal();
  draw();
}

export function press(key) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) place = (place + step + card.frames.length) % card.frames.length;
  if (step) draw();
  else if (["+", " ", "Enter", "Escape"].includes(key)) dialog.close();
}

function draw() {
  const frames = card.frames.length;
  const isOwn = card.frames[place] === card.id;
  const words = [isOwn ? about(card) : "Another frame of the burst", frames > 1 && `frame ${place + 1} of ${frames} (← →)`];
  dialog.firstElementChild.replaceChildren(picture(card.frames[place], "whole"));
  dialog.lastElementChild.textContent = [...words, "Esc closes"].filter(Boolean).join("  ·  ");
}

dialog.onclick = () => dialog.close();
