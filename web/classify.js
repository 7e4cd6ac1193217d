// The page that labels texts. It is the same offline and under `lowlm serve`: only the `model` differs.
import { element } from "./api.js";
import { decode, guessHeader, guessSeparator, readRows, toTable, writeCsv } from "./csv.js";

const SHOWN_AT_ONCE = 20;
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((found) => [found.id, found]));
const rowCount = (count) => `${count.toLocaleString("en")} ${count === 1 ? "row" : "rows"}`;

let model; // { about, blockRows, answer(texts), explain(text) }
let file; // { name, text, isTable }, or nothing for pasted texts
let table; // { columns, rows }
let results = []; // for each row, { number, text, labels, prediction, confidence, probabilities }
let waiting = []; // the results that pass the filter and are not yet shown
let job = 0; // counts the runs, so that one which has been overtaken stops
const isTagger = () => model.about.kind === "tagger"; // whose results come with their `spans`

/** Return a handler that does `work`, and shows its error if it has one. */
function showingErrors(work) {
  return async () => {
    ui.error.textContent = "";
    try {
      await work();
    } catch (error) {
      ui.status.textContent = "";
      ui.error.textContent = error.message;
    }
  };
}

/** Clear the results, and stop any run. */
function reset() {
  job += 1;
  ui.results.hidden = true;
  ui.answers.replaceChildren();
}

/** Answer every row of the table from its `columns`, a block at a time so that the page stays alive. */
async function labelRows(columns) {
  reset();
  const mine = job;
  if (!table.rows.length) throw new Error("There are no texts to label.");
  if (!columns.length) throw new Error("Tick the column that holds the texts.");
  const texts = table.rows.map((row) => columns.map((i) => row[i]).filter((cell) => cell.trim()).join("\n"));
  const answers = [];
  while (answers.length < texts.length) {
    ui.status.textContent = `Labelling: ${answers.length.toLocaleString("en")} of ${rowCount(texts.length)}`;
    await new Promise((resolve) => setTimeout(resolve));
    const block = await model.answer(texts.slice(answers.length, answers.length + model.blockRows));
    if (mine !== job) return;
    answers.push(...block);
  }
  results = answers.map((answer, i) => ({ ...answer, number: i + 1, text: texts[i] }));
  const empty = results.filter((result) => result.confidence === null).length;
  ui.status.textContent = `Labelled ${rowCount(results.length - empty)}.${empty ? ` ${rowCount(empty)} had no text.` : ""}`;
  const counted = (label) => `${label} (${results.filter((result) => result.labels.includes(label)).length})`;
  ui.filter.replaceChildren(new Option("All labels"), ...model.about.labels.map((label) => new Option(counted(label))));
  ui.results.hidden = false;
  await showResults();
}

/** Return `text` with the `spans` of its telling words or entities marked. Their offsets count code points, as Python's do. */
function marked(text, spans) {
  const characters = [...text];
  const parts = [];
  let done = 0;
  for (const { start, end, prediction } of spans.toSorted((a, b) => a.start - b.start)) {
    if (start < done) continue; // a word can speak for two labels
    const label = prediction ? [element("small", {}, prediction)] : [];
    parts.push(characters.slice(done, start).join(""), element("mark", {}, characters.slice(start, end).join(""), ...label));
    done = end;
  }
  return [...parts, characters.slice(done).join("")];
}

function card({ number, text, labels, confidence }) {
  const chips = labels.map((label) => element("span", { className: "answer", dir: "auto" }, label));
  const percent = `${Math.min(99, Math.round(100 * confidence))}% sure`;
  const [some, none] = isTagger() ? [`At least ${percent}`, "Nothing found"] : [percent, `No label applies, ${percent}`];
  const sure = labels.length ? some : none;
  const note = element("span", { className: "quiet" }, confidence === null ? "No text" : sure);
  const top = element("div", { className: "row" }, ...chips, note, element("span", { className: "quiet number" }, number));
  return element("li", { className: "card" }, top, element("p", { className: "users-text" }, text));
}

/** Show the next results at once, and then their telling words, which take a network longer. */
async function showMore() {
  const next = waiting.splice(0, SHOWN_AT_ONCE);
  const cards = next.map(card);
  ui.answers.append(...cards);
  ui.more.hidden = !waiting.length;
  for (const [i, result] of next.entries()) {
    if (!cards[i].isConnected) return;
    result.spans ??= result.labels.length ? await model.explain(result.text) : [];
    cards[i].lastChild.replaceChildren(...marked(result.text, result.spans));
  }
}

function showResults() {
  const label = model.about.labels[ui.filter.selectedIndex - 1];
  waiting = results.filter((result) => label === undefined || result.labels.includes(label));
  if (ui.order.value) waiting.sort((a, b) => (a.confidence ?? 1) - (b.confidence ?? 1));
  ui.answers.replaceChildren();
  return showMore();
}

function labelPasted() {
  file = undefined;
  ui.reading.hidden = true;
  table = toTable(readRows(ui.texts.value, "", false), 0);
  return labelRows([0]);
}

/** Return the columns that the model was trained on, else the one called text, else the one with far the most letters. */
function guessColumns() {
  const names = table.columns.map((name) => name.toLowerCase());
  for (const wanted of [model.about.columns, ["text"]]) {
    const found = wanted.map((name) => names.indexOf(name.toLowerCase()));
    if (found.length && !found.includes(-1)) return found;
  }
  const letters = names.map((_, i) => table.rows.slice(0, 200).map((row) => row[i]).join().match(/\p{L}/gu)?.length ?? 0);
  const likely = [...names.keys()].filter((i) => letters[i] >= Math.max(...letters) / 2);
  return likely.length === 1 ? likely : [];
}

/** Read the file as the controls say, with a `header` that is guessed unless given, and label it. */
function labelFile(header) {
  const rows = readRows(file.text, ui.separator.value, file.isTable);
  header ??= file.isTable ? guessHeader(rows) : 0;
  table = toTable(rows, header);
  const guess = guessColumns();
  const box = (i) => element("input", { type: "checkbox", value: i, checked: guess.includes(i) });
  ui.columns.replaceChildren(...table.columns.map((name, i) => element("label", {}, box(i), name)));
  ui.header.value = header;
  ui["file-name"].textContent = `${file.name}: ${rowCount(table.rows.length)}${header ? ` below row ${header}` : ""}`;
  ui.reading.hidden = false;
  return labelRows(guess);
}

async function openFile() {
  const [picked] = ui.file.files;
  if (!picked) return;
  reset();
  ui.reading.hidden = true;
  const bytes = new Uint8Array(await picked.arrayBuffer());
  ui.file.value = ""; // so that the same file can be picked again
  const text = decode(bytes);
  const separator = guessSeparator(text);
  file = { name: picked.name, text, isTable: !/\.txt$/i.test(picked.name) || separator === "\t" };
  ui.separator.value = file.isTable ? separator : "";
  await labelFile();
}

/** Return the names of the columns that `lowlm predict` adds, and a function that gives a result's rows of them. */
function answerColumns(number) {
  if (isTagger()) {
    const cells = (span) => [span.start, span.end, span.span, span.prediction, number(span.confidence)];
    return [["start", "end", "span", "prediction", "confidence"], ({ spans }) => (spans.length ? spans : [{}]).map(cells)];
  }
  const { labels } = model.about;
  const cells = ({ prediction, confidence, probabilities }) => [
    [prediction, ...[confidence, ...labels.map((label) => probabilities?.[label])].map(number)],
  ];
  return [["prediction", "confidence", ...labels.map((label) => `p_${label}`)], cells];
}

/** Save the rows with their answers. A column of the file's own that has the name of one of those is renamed. */
function save() {
  const separator = file && ui.separator.value === ";" ? ";" : ",";
  const number = (value) => value?.toFixed(6).replace(".", separator === ";" ? "," : "."); // as that spreadsheet expects
  const [added, answerRows] = answerColumns(number);
  let prefix = "input_";
  while (added.some((name) => table.columns.includes(name) && table.columns.includes(prefix + name))) prefix += "input_";
  const header = [...table.columns.map((name) => (added.includes(name) ? prefix + name : name)), ...added];
  const rows = results.flatMap((result, i) => answerRows(result).map((cells) => [...table.rows[i], ...cells]));
  const download = `${file?.name.replace(/\.\w+$/, "") ?? "texts"}-labelled.csv`;
  element("a", { href: URL.createObjectURL(writeCsv([header, ...rows], separator)), download }).click();
}

/** Bring the page to life, with the model that `load` gives. */
export function start(load) {
  ui.pick.onclick = () => ui.file.click();
  ui["label-texts"].onclick = showingErrors(labelPasted);
  ui.file.onchange = showingErrors(openFile);
  ui.separator.onchange = showingErrors(labelFile);
  ui.header.onchange = showingErrors(() => labelFile(Math.max(0, Math.trunc(ui.header.value))));
  ui.columns.onchange = showingErrors(() => labelRows([...ui.columns.querySelectorAll(":checked")].map((box) => +box.value)));
  ui.filter.onchange = ui.order.onchange = showingErrors(showResults);
  ui.more.onclick = showingErrors(showMore);
  ui.save.onclick = showingErrors(save);
  showingErrors(async () => {
    model = await load();
    ui.labels.textContent = `This model's labels: ${model.about.labels.join(", ")}`;
    ui.about.append(...model.about.sentences.map((sentence) => element("p", {}, sentence)));
    ui.legend.hidden = isTagger();
    ui.pick.disabled = ui["label-texts"].disabled = false;
  })();
}
