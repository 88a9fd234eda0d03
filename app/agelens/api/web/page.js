// What every part of the page needs.

export const element = (id) => document.getElementById(id);
export const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function say(id, text, busy = false) {
  element(id).textContent = text;
  element(id).classList.toggle("busy", busy);
}

// The square around a face, from `picture`, which shows at any scale the photo whose size is `image`.
export function paintFace(canvas, side, picture, image, { x, y, width, height }) {
  const around = Math.min(1.45 * Math.max(width, height), image.width, image.height);
  const start = (middle, end) => Math.max(0, Math.min(middle - around / 2, end - around));
  const context = Object.assign(canvas, { width: side, height: side }).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.scale(side / around, side / around);
  context.drawImage(picture, -start(x + width / 2, image.width), -start(y + 0.45 * height, image.height), image.width, image.height);
}
