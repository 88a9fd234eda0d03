// The curl line that repeats the page's request, and the JSON answer.

import { create, element } from "./page.js";
import { apiKey } from "./service.js";

const quoted = (text) => (/^[\w@=:/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
// curl reads , and ; in a bare file name as its own syntax.
const curlName = (name) => (/^\w[\w.-]*$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`);

function curlLine(route, fields, key) {
  const header = key ? ["-H", `X-API-Key: ${key}`] : [];
  const form = fields.flatMap(([name, file]) => ["-F", `${name}=@${curlName(file.name)}`]);
  return ["curl", ...header, ...form, new URL(route, location.href).href].map(quoted).join(" ");
}

// A photo that is not `onDisk` exists only in the browser, so it is offered for saving.
export function showDeveloper({ route, fields, answer }, onDisk) {
  const key = apiKey();
  element("curl").textContent = curlLine(route, fields, key && "••••••");
  element("curl").oncopy = (event) => {
    event.clipboardData.setData("text/plain", curlLine(route, fields, key));
    event.preventDefault();
    element("copy").textContent = "Copied";
  };
  element("copy").textContent = "Copy";
  const where = onDisk ? "Run it in the photo's folder." : "Run it in the folder where you save";
  element("curl-note").textContent = key ? `The copied line has your key. ${where}` : where;
  for (const link of element("unsaved").children) URL.revokeObjectURL(link.href);
  const link = ([, file]) => create("a", { href: URL.createObjectURL(file), download: file.name, textContent: file.name });
  element("unsaved").replaceChildren(...(onDisk ? [] : fields.map(link)));
  element("json").textContent = JSON.stringify(answer, null, 2);
}

element("copy").onclick = () => {
  getSelection().selectAllChildren(element("curl"));
  document.execCommand("copy"); // navigator.clipboard is missing over plain HTTP
};
