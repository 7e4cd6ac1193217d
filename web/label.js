// The page for labelling. The server holds all the state; this shows its view, and sends answers.
import { call, element } from "./api.js";
import { showCurve } from "./label-curve.js";
import { SpanEditor } from "./label-spans.js";

const KEYS = [..."1234567890qwertyiopadfghjklzxcvbm"]; // all but S, U and N, which have other work
const POLL_MILLISECONDS = 1500; // for news from the model
const $ = (id) => document.getElementById(id);

let view;
let chosen; // the labels that are switched on
let editor; // of the spans, if that is the task
let sending = false;
let changes = 0; // that have been sent, so that a poll which was overtaken can be dropped

function show(next) {
  const isNewText = next.turn !== view?.turn;
  const hasNewLabel = next.labels.length !== view?.labels.length;
  view = next;
  if (isNewText || !view.item) showText();
  if (isNewText || hasNewLabel) showLabels();
  $("title").textContent = view.title;
  document.title = `${view.title}: ${view.file}`;
  $("progress").textContent = view.progress;
  $("saved").textContent = `Each answer is saved in ${view.file}.`;
  $("status").textContent = view.status;
  $("undo").disabled = !view.can_undo;
  $("skip").disabled = !view.item;
  $("learning").hidden = !("score_needs" in view);
  showCurve($("curve"), view);
}

function showText() {
  const { item } = view;
  const ending = (view.title === "Review" && view.status) || `All done. Next: lowlm train ${view.file}`;
  $("note").textContent = item ? `Row ${item.row}. ${item.note}` : "";
  $("text").textContent = item ? item.text : ending;
  $("text").scrollTop = 0;
  chosen = new Set(view.spans ? [] : item?.given);
  editor = view.spans && item ? new SpanEditor($("text"), item) : undefined;
}

/** Return the answer that Enter gives, if there is one. */
function standing() {
  if (!view.item) return undefined;
  if (editor) return editor.spans;
  return view.multi_label ? [...chosen] : (view.item.given ?? view.item.suggested ?? undefined);
}

function hint() {
  if (!view.item) return "";
  if (editor) return "Click the first and the last word, or use the arrows and Shift. Then give a label. Delete removes one.";
  const several = view.multi_label ? "Switch on every label that applies. " : "";
  return several + (view.item.suggested?.length ? "A dashed line marks the model's guess." : "");
}

function showLabels() {
  const buttons = view.labels.map(({ name, keywords, count }, place) => {
    const key = KEYS[place] ? [element("kbd", {}, KEYS[place].toUpperCase()), " "] : [];
    const properties = { title: keywords.join(", "), disabled: !view.item, onclick: () => give(name) };
    const button = element("button", properties, ...key, element("bdi", {}, name), element("small", {}, `${count}`));
    button.classList.toggle("suggested", Boolean(view.item?.suggested?.includes(name)));
    return button;
  });
  $("labels").replaceChildren(...buttons);
  $("hint").textContent = hint() || "\u00a0";
  showChosen();
}

function showChosen() {
  view.labels.forEach(({ name }, place) => {
    if (view.multi_label || chosen.has(name)) $("labels").children[place].ariaPressed = chosen.has(name);
  });
  const answer = standing();
  $("save").hidden = !answer;
  if (editor) $("save-what").textContent = "Save";
  else if (view.multi_label) $("save-what").textContent = chosen.size ? "Save" : "None applies";
  else if (answer) $("save-what").textContent = `${view.item.given ? "Keep" : "Accept"} ${answer[0]}`;
}

/** Send a change, and return whether it was made. Keys pressed meanwhile are dropped: their text was not on the screen. */
async function send(path, body) {
  if (sending) return false;
  sending = true;
  changes += 1;
  try {
    show(await call(path, { turn: view.turn, ...body }));
    $("error").textContent = "";
    return true;
  } catch (error) {
    $("error").textContent = error.message;
    await call("view").then(show, () => {});
    return false;
  } finally {
    sending = false;
  }
}

function give(name) {
  if (editor) return editor.give(name);
  if (!view.multi_label) return send("answer", { answer: [name] });
  if (!chosen.delete(name)) chosen.add(name);
  showChosen();
}

function askForLabel(open) {
  $("adding").hidden = !open;
  $("new-label").value = "";
  $(open ? "new-label" : "text").focus();
}

/** Return the letter or digit of a key. On a keyboard for another script, that is the one in its place. */
function keyOf({ key, code }) {
  return /^[a-z0-9]$/i.test(key) ? key.toLowerCase() : code.match(/^(?:Key|Digit)(.)$/)?.[1].toLowerCase();
}

function buttonFor(event) {
  if (event.key === "Enter") return event.target.closest("button") ? undefined : $("save");
  const key = keyOf(event);
  return { s: $("skip"), u: $("undo"), n: $("add") }[key] ?? $("labels").children[KEYS.indexOf(key)];
}

document.addEventListener("keydown", (event) => {
  if (!view || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("form")) return event.key === "Escape" && askForLabel(false);
  if (editor?.press(event)) return event.preventDefault();
  const button = buttonFor(event);
  if (!button || button.hidden) return;
  event.preventDefault();
  if (!event.repeat) button.click(); // a key that is held down would label texts unread
});

// After a click, Enter should save, and not press that button again.
document.addEventListener("click", (event) => {
  if (event.detail && event.target.closest("button") && $("adding").hidden) $("text").focus({ preventScroll: true });
});

$("save").onclick = () => send("answer", { answer: standing() });
$("skip").onclick = () => send("answer", { answer: null });
$("undo").onclick = () => send("undo");
$("add").onclick = () => askForLabel($("adding").hidden);
$("adding").onsubmit = async (event) => {
  event.preventDefault();
  if (await send("add-label", { label: $("new-label").value })) askForLabel(false);
};

async function poll() {
  const before = changes;
  const wasSending = sending;
  try {
    const next = await call("view");
    if (!wasSending && changes === before) show(next);
  } catch (error) {
    $("error").textContent = error.message;
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

poll();
