// The age slider, with before and after.

import { element, latestOnly, post } from "./service.js";

const SIDE = 600;
const PAUSE_MS = 120; // while the slider is dragged, ask only when it rests
const HINT = "Move the slider. This shows a typical way of aging, not a forecast.";
const nextSignal = latestOnly();
let subject, timer;

function paint(id, picture) {
  const { x, y, width, height } = subject.face.box;
  const side = 1.5 * Math.max(width, height);
  const context = Object.assign(element(id), { width: SIDE, height: SIDE }).getContext("2d");
  if (picture.naturalWidth !== 0) context.drawImage(picture, x + (width - side) / 2, y + (height - side) / 2, side, side, 0, 0, SIDE, SIDE);
}

async function progress() {
  const signal = nextSignal();
  const age = element("target").value;
  const family = [...element("family").files].map((file) => ["family", file]);
  element("aging-note").textContent = "Working…";
  try {
    const fields = [["file", subject.file], ["target_age", age], ["face", subject.index], ["format", "jpeg"], ...family];
    const picture = await (await post("v1/progress", fields, signal)).blob();
    const bitmap = await createImageBitmap(picture);
    if (signal.aborted) return;
    paint("after", bitmap);
    URL.revokeObjectURL(element("save").href);
    Object.assign(element("save"), { href: URL.createObjectURL(picture), download: `age-${age}.jpg`, hidden: false });
    element("aging-note").textContent = `Shown at ${age}.`;
  } catch (error) {
    if (!signal.aborted) element("aging-note").textContent = error.message;
  }
}

function familyChanged() {
  const count = element("family").files.length;
  Object.assign(element("clear-family"), { hidden: !count, textContent: `Remove ${count} of relatives` });
  progress();
}

export function showAging(file, face, index) {
  subject = { file, face, index };
  clearTimeout(timer);
  nextSignal();
  element("aging-face").textContent = index + 1;
  element("target").value = Math.round(face.age.years);
  element("target-shown").value = element("target").value;
  element("aging-note").textContent = HINT;
  element("save").hidden = true;
  for (const id of ["before", "after"]) paint(id, element("photo"));
}

element("target").oninput = () => {
  element("target-shown").value = element("target").value;
  clearTimeout(timer);
  timer = setTimeout(progress, PAUSE_MS);
};
element("choose-family").onclick = () => element("family").click();
element("family").onchange = familyChanged;
element("clear-family").onclick = () => {
  element("family").value = "";
  familyChanged();
};
