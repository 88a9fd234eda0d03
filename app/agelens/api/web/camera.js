// The camera's dialog, which takes one photo or a short burst.

import { create, element, say } from "./page.js";

const BURST = 5;
const BETWEEN_SHOTS_MS = 500;
const dialog = element("camera");
const video = dialog.querySelector("video");
let inUse = false;

async function shot(name) {
  const canvas = create("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  return new File([await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.92))], name);
}

async function burst(signal) {
  const files = [];
  for (let number = 1; number <= BURST && !signal.aborted; number++) {
    say("camera-note", `Shot ${number} of ${BURST}. Turn your head a little.`, true);
    files.push(await shot(`camera-${number}.jpg`));
    await new Promise((done) => setTimeout(done, BETWEEN_SHOTS_MS));
  }
  return files;
}

function shoot() {
  const closing = new AbortController();
  const enable = (enabled) => (element("take").disabled = element("take-burst").disabled = !enabled);
  enable(true);
  say("camera-note", `A burst is ${BURST} shots of one person, which give one steadier answer.`);
  dialog.showModal();
  return new Promise((resolve) => {
    async function finish(taking) {
      enable(false);
      const files = await taking;
      if (closing.signal.aborted) return;
      resolve(files);
      dialog.close();
    }
    element("take").onclick = () => finish(Promise.all([shot("camera.jpg")]));
    element("take-burst").onclick = () => finish(burst(closing.signal));
    dialog.onclose = () => {
      closing.abort();
      resolve([]);
    };
  });
}

// The photos that were taken; none if the dialog was cancelled, or is already open.
export async function useCamera() {
  if (inUse) return [];
  inUse = true;
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: { ideal: 1280 } } });
    await video.play();
    return await shoot();
  } catch {
    throw new Error("The camera is not available. Browsers allow it only with your permission, on HTTPS or localhost.");
  } finally {
    video.srcObject?.getTracks().forEach((track) => track.stop());
    inUse = false;
  }
}
