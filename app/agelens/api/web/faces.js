// Draws a box and a card for each face.

import { element } from "./service.js";

const FLAGS = { small: "small face", blurry: "blurry", profile: "in profile", cut_off: "cut off" };
const share = (part, whole) => `${(100 * Math.min(part, whole)) / whole}%`;
// Rounding must not turn an estimate into a certainty.
const percent = (chance) => (chance > 0.99 ? ">99%" : chance < 0.01 ? "<1%" : `${Math.round(100 * chance)}%`);
const span = (text) => Object.assign(document.createElement("span"), { textContent: text });

function box({ box, age }, index, image) {
  const frame = Object.assign(document.createElement("div"), { className: "box" });
  frame.append(span(`#${index + 1} · ${Math.round(age.years)}`));
  Object.assign(frame.style, {
    left: share(box.x, image.width),
    top: share(box.y, image.height),
    width: share(box.width, image.width),
    height: share(box.height, image.height),
  });
  return frame;
}

function card({ age, gender, flags }, index) {
  const item = element("face-card").content.firstElementChild.cloneNode(true);
  const part = (name) => item.querySelector(`.${name}`);
  part("number").textContent = index + 1;
  part("years").textContent = Math.round(age.years);
  part("gender").textContent = `${gender.label}, ${percent(gender.confidence)}`;
  Object.assign(part("range").style, { left: share(age.low, 100), width: share(Math.min(age.high, 100) - age.low, 100) });
  part("point").style.left = share(age.years, 100);
  part("interval").textContent = `${percent(age.coverage)} sure: ${Math.round(age.low)} to ${Math.round(age.high)}`;
  const older = age.at_least.map((each) => `${each.age} or older: ${percent(each.probability)}`);
  part("chances").textContent = [`Within 5 years: ${percent(age.confidence)}`, ...older].join(" · ");
  part("flags").append(...flags.map((flag) => span(FLAGS[flag] ?? flag)));
  return item;
}

export function showFaces({ image, faces }, onChoose) {
  const boxes = faces.map((face, index) => box(face, index, image));
  const cards = faces.map(card);
  element("stage").style.setProperty("--aspect", image.width / image.height);
  element("boxes").replaceChildren(...boxes);
  element("faces").replaceChildren(...cards);

  function choose(chosen) {
    boxes.forEach((each, index) => each.classList.toggle("chosen", index === chosen));
    cards.forEach((each, index) => each.firstElementChild.setAttribute("aria-pressed", index === chosen));
    onChoose(chosen);
  }
  faces.forEach((_, index) => {
    cards[index].onclick = () => choose(index);
    boxes[index].onclick = () => {
      choose(index);
      cards[index].scrollIntoView({ block: "nearest" });
    };
  });
  if (faces.length) choose(0);
}
