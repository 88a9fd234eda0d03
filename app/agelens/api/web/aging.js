// The chosen face at another age: the slider, before and after, and the relatives.

import { create, element, paintFace, say } from "./page.js";
import { latestOnly, post } from "./service.js";

const SIDE = 512;
const PAUSE_MS = 120; // while the slider is dragged, ask only when it rests
const FIRST_STEP = 25; // years from its own age at which a face is first shown
const CANNOT_AGE = ["face_too_small", "profile", "no_aging_model"];
const nextSignal = latestOnly();
const choices = new WeakMap(); // by face, so that one person's relatives never apply to another
let subject, timer;

function showAfter(picture, age) {
  element("aging").classList.toggle("aged", !!picture);
  element("after-caption").textContent = picture ? `At ${age}, synthesized` : "";
  URL.revokeObjectURL(element("save").href);
  if (picture) Object.assign(element("save"), { href: URL.createObjectURL(picture), download: `age-${age}.jpg` });
}

async function progress(signal) {
  const { file, image, face, index } = subject;
  const { family, ...options } = choices.get(face);
  const fields = [["file", file], ["face", index], ["format", "jpeg"], ...Object.entries(options), ...family.map((each) => ["family", each])];
  try {
    const picture = await post("v1/progress", fields, signal);
    const bitmap = await createImageBitmap(picture);
    if (signal.aborted) return;
    paintFace(element("after"), SIDE, bitmap, image, face.box);
    showAfter(picture, options.target_age);
    say("aging-note", "A typical way of aging, not a forecast.");
  } catch (error) {
    if (signal.aborted) return;
    element("after").width = SIDE; // clears it
    // A relative's photo is refused with the same codes, and must stay removable.
    element("aging-controls").hidden = element("adjust").hidden = CANNOT_AGE.includes(error.code) && !family.length;
    say("aging-note", error.message);
  }
}

function relative(file, place, family) {
  const remove = create("button", { textContent: "Remove", ariaLabel: `Remove ${file.name}` });
  remove.onclick = () => change({ family: family.toSpliced(place, 1) });
  const item = create("li", { textContent: file.name });
  item.append(remove);
  return item;
}

function change(changed) {
  const { target_age, strength, from_age, family } = Object.assign(choices.get(subject.face), changed);
  element("target").value = element("target-shown").value = target_age;
  element("strength").value = strength;
  element("strength-shown").value = `${100 * strength}%`;
  element("from-age").value = from_age;
  element("relatives").replaceChildren(...family.map(relative));
  showAfter(null);
  say("aging-note", "Working…", true);
  timer = setTimeout(progress, PAUSE_MS, stopAging());
}

export function stopAging() {
  clearTimeout(timer);
  return nextSignal();
}

export function showAging({ file, picture, image, faces }, index) {
  const face = faces[index];
  subject = { file, image, face, index };
  const years = 5 * Math.round(face.age.years / 5);
  const target_age = Math.min(years + (years < 55 ? FIRST_STEP : -FIRST_STEP), element("target").max);
  if (!choices.has(face)) choices.set(face, { target_age, strength: 1, from_age: "", family: [] });
  element("aging-controls").hidden = element("adjust").hidden = false;
  paintFace(element("before"), SIDE, picture, image, face.box);
  Object.assign(element("after"), { width: SIDE, height: SIDE });
  change({});
}

element("target").oninput = ({ target }) => change({ target_age: target.value });
element("strength").oninput = ({ target }) => change({ strength: target.value });
element("from-age").onchange = ({ target }) => target.reportValidity() && change({ from_age: target.value });
element("choose-family").onclick = () => element("family").click();
element("family").onchange = ({ target }) => {
  change({ family: [...choices.get(subject.face).family, ...target.files] });
  target.value = "";
};
