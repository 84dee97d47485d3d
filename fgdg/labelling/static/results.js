// Results: the verdict, the files, and the sections that report.html has too.

import { byId, element } from "./dom.js";
import { load } from "./server.js";

const saveButton = byId("save-model");

export async function show() {
  byId("results").hidden = true;
  const results = await load("Counting…", "results", {});
  if (!results) return;
  const [advice, accuracy] = results.verdict;
  const isTrusted = results.trust === "high";
  const [href, words] = results.audited ? ["#teach", "Teach it more"] : ["#check", "Check it to get counts with error bars"];
  const isDone = results.audited ? isTrusted : results.counted;
  const next = isDone ? [] : [" ", element("a", { href }, words), "."];
  byId("verdict").className = isTrusted ? "good" : "bad";
  byId("verdict").firstElementChild.textContent = advice;
  byId("verdict").lastElementChild.replaceChildren(accuracy, ...next);
  byId("counts-file").hidden = !results.counted;
  saveButton.disabled = !results.can_save;
  saveButton.lastElementChild.textContent = results.can_save ? "with what it has learnt here" : "once you have taught it";
  byId("model-file").hidden = true;
  byId("sections").innerHTML = results.sections; // The server's template has escaped every name.
  byId("results").hidden = false;
}

saveButton.onclick = async () => {
  const saved = await load("Saving the model…", "save_model", {});
  if (!saved) return;
  byId("model-file").replaceChildren("The model is saved as ", element("code", {}, saved.file), ".");
  byId("model-file").hidden = false;
};
