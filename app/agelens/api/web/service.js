// Talks to the service. A failure is an Error whose message is fit to show.

export const element = (id) => document.getElementById(id);

export async function post(route, fields, signal) {
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  const key = element("key").value;
  const response = await fetch(route, { method: "POST", body, signal, headers: key ? { "X-API-Key": key } : {} }).catch((error) => {
    throw signal.aborted ? error : new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  throw Object.assign(new Error(problem.detail), { code: problem.code });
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

export function curlLine(file) {
  const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  // curl reads , and ; in a bare file name as its own syntax.
  const field = /^\w[\w.-]*$/.test(file.name) ? `file=@${file.name}` : shellQuoted(`file=@"${file.name.replace(/["\\]/g, "\\$&")}"`);
  const key = element("key").value ? ' -H "X-API-Key: $AGELENS_KEY"' : "";
  return `curl${key} -F ${field} ${new URL("v1/predict", location.href)}`;
}
