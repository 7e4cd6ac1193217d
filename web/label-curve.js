// The learning curve, and what it means in words.
import { element } from "./api.js";

const [WIDTH, HEIGHT] = [360, 150];
const MARGIN = { left: 40, right: 14, top: 8, bottom: 36 };
const LITTLE = 0.05; // a gain that is not worth doubling the work for
const ENOUGH_SCORED = 50; // on fewer random texts, two different models often give all the same answers
const points = (share) => Math.round(100 * share);
const range = ({ low, high }) => `${points(low)} to ${points(high)}`;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Return a plot of the `scores` after each of `sizes` labels. Each step to the right doubles the labels. */
function plot(sizes, scores, name) {
  const x = (i) => MARGIN.left + ((WIDTH - MARGIN.left - MARGIN.right) * i) / (sizes.length - 1);
  const y = (share) => MARGIN.top + (HEIGHT - MARGIN.top - MARGIN.bottom) * (1 - share);
  const along = (key) => scores.map((score, i) => `${x(i)},${y(score[key])}`);
  const label = (left, top, anchor, words) => shape("text", { x: left, y: top, "text-anchor": anchor }, words);
  const spoken = scores.map((score, i) => `${points(score.value)} after ${sizes[i]} labels`).join(", ");
  return shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${name}: ${spoken}` },
    shape("polygon", { class: "band", points: [...along("low"), ...along("high").reverse()].join(" ") }),
    ...[0, 0.5, 1].flatMap((share) => [
      shape("line", { class: "grid", x1: MARGIN.left, x2: WIDTH - MARGIN.right, y1: y(share), y2: y(share) }),
      label(MARGIN.left - 6, y(share) + 4, "end", `${points(share)}%`),
    ]),
    shape("polyline", { class: "line", points: along("value").join(" ") }),
    ...scores.map((score, i) => shape("circle", { cx: x(i), cy: y(score.value), r: 3 })),
    ...sizes.map((size, i) => label(x(i), y(0) + 16, "middle", `${size}`)),
    label(x((sizes.length - 1) / 2), HEIGHT - 3, "middle", "labels learned from"),
  );
}

function outlook({ gain, scored }, labels) {
  const last = `The last doubling of the labels changed that by ${points(gain.value)} points (${range(gain)}).`;
  const more = `Another ${labels.toLocaleString("en")}`;
  if (gain.low > 0) return `${last} ${more} should buy that much again, or somewhat less.`;
  if (gain.high <= LITTLE && scored >= ENOUGH_SCORED) return `${last} ${more} would buy little.`;
  if (gain.high <= LITTLE) return `${last} It takes more random texts to tell whether the curve has flattened.`;
  return `${last} ${more} may buy up to ${points(gain.high)} points, or none: it is too early to tell.`;
}

/** Fill `box` with the curve of the server's `view`. */
export function showCurve(box, { curve, score_needs: needs, spans, multi_label: several }) {
  if (!curve) {
    const words = needs ? `A score needs ${needs} more of the random texts. Every fourth text is one.` : "No score yet.";
    return box.replaceChildren(element("p", { className: "quiet" }, words));
  }
  const sizes = curve.points.map((point) => point.labels);
  const scores = curve.points.map((point) => point.score);
  const now = scores.at(-1);
  const sample = `${curve.scored} random texts`;
  const verdict = spans
    ? `Its F1 on ${sample} is ${points(now.value)}%.`
    : `It gets ${points(now.value)}% of ${sample} ${several ? "entirely " : ""}right.`;
  box.replaceChildren(element("p", {}, element("strong", {}, verdict), ` On more texts like them, expect ${range(now)}%.`));
  if (!curve.gain) return;
  box.append(plot(sizes, scores, spans ? "F1" : "Accuracy"), element("p", {}, outlook(curve, sizes.at(-1))));
}
