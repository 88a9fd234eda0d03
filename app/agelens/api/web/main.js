// Takes a photo from a file, a drop, the clipboard, the camera or the sample, and shows the answer.

import { showAging, stopAging } from "./aging.js";
import { showAnswer } from "./answer.js";
import { useCamera } from "./camera.js";
import { showDeveloper } from "./developer.js";
import { labelledBox, showFaces } from "./faces.js";
import { counted, element, say } from "./page.js";
import { latestOnly, post, UNREACHABLE } from "./service.js";

const PREVIEW_SIDE = 3072; // enough for a close-up of one face in a group
const WORTH_RETRYING = [undefined, "unauthorized", "busy", "upload_timeout", "internal"];
const nextSignal = latestOnly();

function showFailure(error, retry) {
  const needsKey = error.code === "unauthorized";
  say("error", error.message);
  element("failure").hidden = false;
  element("key-field").hidden = !needsKey;
  element("retry").hidden = !WORTH_RETRYING.includes(error.code);
  element("failure").onsubmit = (event) => {
    event.preventDefault();
    retry();
  };
  if (needsKey) element("key").select();
}

function summary({ faces, omitted }) {
  const sentences = [faces.length ? `${counted(faces.length, "face")} found.` : "No face found."];
  if (omitted?.too_small) sentences.push(`Left out as too small for an age: ${counted(omitted.too_small, "face")}.`);
  if (omitted?.over_limit) sentences.push(`Left out, past the service's limit: ${counted(omitted.over_limit, "smaller face")}.`);
  if (faces.length > 1) sentences.push("Choose one to see more.");
  return sentences.join(" ");
}

async function ask(route, fields, signal) {
  return { route, fields, answer: await post(route, fields, signal) };
}

async function readPhoto(file, signal) {
  const asked = await ask("v1/predict", [["file", file]], signal);
  return { asked, file, prediction: asked.answer, found: summary(asked.answer) };
}

// The first shot that counted is shown, with the answer of them all.
async function readBurst(files, signal) {
  const asked = await ask("v1/predict/person", files.map((file) => ["files", file]), signal);
  const { age, gender, photos } = asked.answer;
  const used = files.filter((_, place) => photos[place].used);
  const { file, prediction } = await readPhoto(used[0], signal);
  const unused = used.length < files.length ? " A shot counts if it shows one clear face and differs from the others." : "";
  const found = `One answer from ${used.length} of ${files.length} shots.${unused}`;
  return { asked, file, prediction: { ...prediction, faces: [{ ...prediction.faces[0], age, gender }] }, found };
}

async function analyse(files, onDisk) {
  if (!files.length) return;
  const signal = nextSignal();
  stopAging();
  document.body.classList.add("started");
  element("result").hidden = element("failure").hidden = true;
  say("status", "Looking…", true);
  try {
    const { asked, file, prediction, found } = await (files.length > 1 ? readBurst(files, signal) : readPhoto(files[0], signal));
    const preview = await post("v1/preview", [["file", file], ["long_side", PREVIEW_SIDE]], signal);
    // Close-ups are cut from a bitmap, because Firefox can still draw an <img>'s last picture after it has a new one.
    const shown = { ...prediction, file, picture: await createImageBitmap(preview) };
    if (signal.aborted) return;

    URL.revokeObjectURL(element("photo").src);
    element("photo").src = URL.createObjectURL(preview);
    say("status", found);
    element("result").hidden = false;
    showDeveloper(asked, onDisk);
    showFaces(shown, (index) => {
      showAnswer(shown.faces[index], index);
      showAging(shown, index);
    });
  } catch (error) {
    if (signal.aborted) return;
    say("status", "");
    showFailure(error, () => analyse(files, onDisk));
  }
}

// The first screen shows the service's own answers, unless it needs a key for them.
async function labelSample() {
  const { image, faces } = await post("v1/predict", [["file", await sample()]], new AbortController().signal);
  element("sample-boxes").append(...faces.map((face) => labelledBox(face, counted(Math.round(face.age.years), "year"), image)));
}

const sample = async () => new File([await (await fetch(element("sample-photo").src)).blob()], "sample.jpg");
const analyseSample = () => sample().then((file) => analyse([file], false), () => showFailure(new Error(UNREACHABLE), analyseSample));
const analyseFirst = (files, onDisk) => analyse([...files].slice(0, 1), onDisk);
const analyseCamera = () => useCamera().then((files) => analyse(files, false), (error) => showFailure(error, analyseCamera));

element("choose").onclick = () => element("file").click();
element("use-camera").onclick = analyseCamera;
element("use-sample").onclick = element("sample").onclick = analyseSample;
element("file").onchange = ({ target }) => {
  analyseFirst(target.files, true);
  target.value = ""; // so that the same file can be chosen again
};
document.addEventListener("paste", (event) => analyseFirst(event.clipboardData.files, false));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") analyseFirst(event.dataTransfer.files, true);
  });
}
labelSample().catch(() => {});
