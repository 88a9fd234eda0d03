// Talks to the service. A failure is an Error whose message is fit to show.

import { element } from "./page.js";

export const UNREACHABLE = "The service cannot be reached.";
const PATIENCE_MS = 30_000;
const SLOWEST_BYTES_A_MS = 100;
let limits;

export const apiKey = () => element("key").value.trim();
const size = (bytes) => (bytes < 2 ** 20 ? `${+(bytes / 2 ** 10).toFixed(1)} KB` : `${+(bytes / 2 ** 20).toFixed(1)} MB`);

// The answer, as an object or as a picture's Blob.
export async function post(route, fields, signal) {
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  const files = [...body.values()].filter((value) => value instanceof File);
  const bytes = files.reduce((sum, file) => sum + file.size, 0);

  // Asked first, because a browser may hide a refusal that arrives while it is still sending.
  limits ??= (await request("v1/model", { signal })).limits;
  const large = files.find((file) => file.size > limits.max_image_bytes);
  if (large) throw refusal("too_large", `${large.name} is ${size(large.size)}, and the limit is ${size(limits.max_image_bytes)}.`);
  if (files.length > 1 && bytes > limits.max_batch_bytes) {
    throw refusal("too_large", `Together the photos are ${size(bytes)}, and the limit is ${size(limits.max_batch_bytes)}.`);
  }
  await Promise.all(files.map(checkReadable));
  return request(route, { method: "POST", body, signal }, bytes);
}

async function checkReadable(file) {
  const reader = file.stream().getReader();
  await reader.read().catch(() => {
    throw refusal("unreadable_file", `${file.name} cannot be read. It may be a folder, or have been moved. Choose one photo.`);
  });
  reader.cancel();
}

const refusal = (code, message) => Object.assign(new Error(message), { code });

async function request(route, options, bytes = 0) {
  // A header holds bytes, and the service reads a key's as UTF-8.
  const headers = apiKey() ? { "X-API-Key": String.fromCharCode(...new TextEncoder().encode(apiKey())) } : {};
  const timeout = AbortSignal.timeout(Math.round(PATIENCE_MS + bytes / SLOWEST_BYTES_A_MS));
  let response, content;
  try {
    response = await fetch(route, { ...options, headers, signal: AbortSignal.any([options.signal, timeout]) });
    content = await (response.headers.get("Content-Type")?.includes("json") ? response.json() : response.blob());
  } catch {
    throw new Error(timeout.aborted ? "The service took too long to answer." : UNREACHABLE);
  }
  if (response.ok) return content;
  if (response.status === 401) throw refusal("unauthorized", apiKey() ? "That API key was not accepted." : "This service needs an API key.");
  throw refusal(content.code, content.detail ?? `The service answered ${response.status}.`);
}

// Each call cancels the one before it, so a slow answer never replaces a newer one.
export function latestOnly() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
