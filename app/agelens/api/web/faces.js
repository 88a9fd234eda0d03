// A numbered box on the photo and a card for each face. Either one chooses the face.

import { counted, create, element, paintFace } from "./page.js";

const THUMBNAIL = 192;
const REACH = 24; // CSS pixels beyond a box within which a tap still means that face
const share = (part, whole) => `${(100 * part) / whole}%`;

export function labelledBox({ box }, label, image) {
  const frame = create("div", { className: "box" });
  frame.append(create("span", { className: "badge", textContent: label }));
  Object.assign(frame.style, {
    left: share(box.x, image.width),
    top: share(box.y, image.height),
    width: share(box.width, image.width),
    height: share(box.height, image.height),
  });
  return frame;
}

function card({ box, age, gender }, index, picture, image) {
  const item = element("face-card").content.firstElementChild.cloneNode(true);
  const [years, low, high] = [age.years, age.low, age.high].map(Math.round);
  paintFace(item.querySelector("canvas"), THUMBNAIL, picture, image, box);
  item.querySelector(".badge").textContent = index + 1;
  item.querySelector(".years").textContent = counted(years, "year");
  item.querySelector(".interval").textContent = `${low}–${high} · ${gender.label[0].toUpperCase()}`;
  item.firstElementChild.ariaLabel = `Face ${index + 1}: about ${years}, from ${low} to ${high}, ${gender.label}`;
  return item;
}

// By distance, so that neither a neighbour's badge nor an overlapping box can take a tap.
function nearest(boxes, { clientX, clientY }) {
  const distances = boxes.map((each) => {
    const { x, y, width, height } = each.getBoundingClientRect();
    const [across, down] = [Math.abs(clientX - x - width / 2), Math.abs(clientY - y - height / 2)];
    const beyond = Math.max(0, across - width / 2, down - height / 2);
    return beyond > REACH ? Infinity : beyond + Math.hypot(across / width, down / height) / 10;
  });
  const least = Math.min(...distances);
  return least < Infinity ? distances.indexOf(least) : -1;
}

// The list must be on show, or it could not be scrolled.
export function showFaces({ picture, image, faces }, onChoose) {
  const list = element("faces");
  const boxes = faces.map((face, index) => labelledBox(face, index + 1, image));
  const cards = faces.map((face, index) => card(face, index, picture, image));
  element("stage").style.setProperty("--aspect", image.width / image.height);
  element("boxes").replaceChildren(...boxes);
  list.replaceChildren(...cards);
  list.scrollTo(0, 0);
  list.hidden = faces.length < 2;
  element("chosen").hidden = !faces.length;

  function choose(chosen) {
    boxes.forEach((each, index) => each.classList.toggle("chosen", index === chosen));
    cards.forEach((each, index) => each.firstElementChild.setAttribute("aria-pressed", index === chosen));
    onChoose(chosen);
  }
  cards.forEach((each, index) => {
    each.onclick = () => {
      choose(index);
      element("aging-note").scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
    each.onpointerenter = each.onpointerleave = ({ type }) => boxes[index].classList.toggle("pointed", type === "pointerenter");
  });
  element("stage").onclick = (event) => {
    const index = nearest(boxes, event);
    if (index < 0) return;
    choose(index);
    // Only the list moves: the photo stays under the finger.
    const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = cards[index];
    list.scrollTo(offsetLeft + (offsetWidth - list.clientWidth) / 2, offsetTop + (offsetHeight - list.clientHeight) / 2);
  };
  if (faces.length) choose(0);
}
