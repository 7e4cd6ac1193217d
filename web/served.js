// Starts the page with the model behind `lowlm serve`.
import { call } from "./api.js";
import { start } from "./classify.js";

const REQUEST_BYTES = 900_000; // so that no request passes the server's million characters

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

/** Return a tagger's answers with what the page sorts and filters by: the spans' labels, and their least confidence. */
async function tag(texts) {
  return (await answer(texts)).map(({ spans }, i) => ({
    spans,
    labels: [...new Set(spans.map((span) => span.prediction))],
    confidence: texts[i].trim() ? spans.reduce((least, span) => Math.min(least, span.confidence), 1) : null,
  }));
}

start(async () => {
  const about = await call("model");
  return { about, blockRows: 250, answer: about.kind === "tagger" ? tag : answer, explain };
});
