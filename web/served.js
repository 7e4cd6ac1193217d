// Starts the page with the model behind `lowlm serve`.
import { call } from "./api.js";
import { start } from "./classify.js";

const REQUEST_BYTES = 900_000; // under the server's limit

/** Return the answers to `texts`, in as many requests as their size needs. */
async function answer(texts) {
  if (texts.length === 1 || new Blob([JSON.stringify(texts)]).size < REQUEST_BYTES) {
    return (await call("predict", { texts })).answers;
  }
  const half = texts.length >> 1;
  return [...(await answer(texts.slice(0, half))), ...(await answer(texts.slice(half)))];
}

async function explain(text) {
  const { answers } = await call("predict", { texts: [text], explain: true });
  return answers[0].words;
}

start(async () => ({ about: await call("model"), blockRows: 250, answer, explain }));
