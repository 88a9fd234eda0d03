// Takes a photo from a file, a drop, the clipboard or the camera, and shows the answer.

import { showAging } from "./aging.js";
import { showFaces } from "./faces.js";
import { curlLine, element, latestOnly, post } from "./service.js";

const nextSignal = latestOnly();
let current;

function showError(message) {
  Object.assign(element("error"), { textContent: message, hidden: !message });
}

async function analyse(file) {
  if (!file) return;
  current = file;
  const signal = nextSignal();
  for (const id of ["result", "aging", "developer", "key-form"]) element(id).hidden = true;
  showError("");
  element("status").textContent = "Looking…";
  try {
    const answer = await (await post("v1/predict", [["file", file]], signal)).json();
    const photo = element("photo");
    URL.revokeObjectURL(photo.src);
    photo.src = URL.createObjectURL(file);
    photo.hidden = await photo.decode().then(() => false, () => true);
    if (signal.aborted) return;

    const count = answer.faces.length;
    const found = count ? `${count} ${count === 1 ? "face" : "faces"} found.` : "No face found.";
    element("status").textContent = photo.hidden ? `${found} This browser cannot show the photo's format.` : found;
    showFaces(answer, (index) => showAging(file, answer.faces[index], index));
    element("curl").textContent = curlLine(file);
    element("json").textContent = JSON.stringify(answer, null, 2);
    element("result").hidden = element("developer").hidden = false;
    element("aging").hidden = !count;
  } catch (error) {
    if (signal.aborted) return;
    element("status").textContent = "";
    showError(error.code === "unauthorized" ? "This service needs a valid API key." : error.message);
    element("key-form").hidden = error.code !== "unauthorized";
    element("key").focus();
  }
}

async function useCamera() {
  const dialog = element("camera");
  const video = dialog.querySelector("video");
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: { ideal: 1280 } } });
    await video.play();
  } catch {
    showError("The camera is not available. Browsers allow it only with your permission, on HTTPS or localhost.");
    return;
  }
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue === "take") {
      const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
      canvas.getContext("2d").drawImage(video, 0, 0);
      canvas.toBlob((blob) => analyse(new File([blob], "camera.jpg")), "image/jpeg", 0.92);
    }
    video.srcObject.getTracks().forEach((track) => track.stop());
  };
  dialog.showModal();
}

element("choose").onclick = () => element("file").click();
element("use-camera").onclick = useCamera;
element("file").onchange = ({ target }) => {
  analyse(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
element("key-form").onsubmit = (event) => {
  event.preventDefault();
  analyse(current);
};
document.addEventListener("paste", (event) => analyse(event.clipboardData.files[0]));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") analyse(event.dataTransfer.files[0]);
  });
}
