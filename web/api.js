// Talks to the server that this page came from. Addresses are relative, so the token in the page's own goes along.

/** Return the JSON answer of `path`, to which `body` is posted if given. A refusal is thrown with its message. */
export async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body === undefined ? {} : post).catch(() => {
    throw new Error("lowlm has stopped. Start it again, and open the new address.");
  });
  const answer = await response.json().catch(() => ({ error: `lowlm answered with status ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Return a new element. Strings among `children` become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
