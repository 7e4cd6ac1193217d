// Reads the table that someone picks in the page, and writes it back with the answers.

const SEPARATORS = ["\t", ";", ","];
const SAMPLE_CHARACTERS = 200_000; // enough to tell the separator from

/** Return the text of a file's `bytes`, which are UTF-8 unless a byte-order mark says UTF-16. */
export function decode(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {} // the message below says more than the browser's
  throw new Error("This file is not Unicode text. In your spreadsheet, save it as “CSV UTF-8”, and pick that.");
}

/** Return the rows of `text`, blank ones too. A quote mark that does not enclose a whole cell is part of the text. */
function split(text, separator, quoting) {
  const ends = `${separator}\\r\\n`;
  const quoted = quoting ? '"([^"]*(?:""[^"]*)*)"' : "(?!)()";
  const cell = new RegExp(`(?:${quoted}|([^${ends}]*))(\\r\\n|[${ends}]|$)`, "gy");
  const rows = [[]];
  for (const [, inside, plain, end] of text.matchAll(cell)) {
    rows.at(-1).push(plain ?? inside.replaceAll('""', '"'));
    if (!end) break;
    if (end !== separator) rows.push([]);
  }
  return rows;
}

const filled = (row) => row.filter((cell) => cell.trim()).length;

/** Return the share of `rows` that are as wide as the middle one, or 0 if that has a single cell. */
function evenness(rows) {
  const widths = rows.filter(filled).map((row) => row.length);
  const usual = widths.toSorted((a, b) => a - b)[widths.length >> 1];
  return usual > 1 ? widths.filter((width) => width === usual).length / widths.length : 0;
}

/** Return the separator that gives the most even rows, or "" for a file with one text on each line. */
export function guessSeparator(text) {
  const scores = SEPARATORS.map((separator) => evenness(split(text.slice(0, SAMPLE_CHARACTERS), separator, true)));
  const best = Math.max(...scores);
  return best > 0.7 ? SEPARATORS[scores.indexOf(best)] : "";
}

/** Return the rows of `text`. Quote marks count for nothing in lines of text, nor where they would swallow whole rows. */
export function readRows(text, separator, isTable) {
  const rows = split(text, separator, isTable);
  if (separator !== "\t") return rows;
  const lines = split(text, separator, false);
  return lines.length > rows.length && evenness(lines) === 1 ? lines : rows;
}

/** Return the number of the row that names the columns: the first one, or the first below a title. */
export function guessHeader(rows) {
  const top = rows.slice(0, 20).map(filled);
  const least = Math.min(2, Math.max(...top));
  return top.findIndex((cells) => cells >= least) + 1;
}

/** Return the columns and the rows below the `header`th, all equally wide. With a `header` of 0, every row is data. */
export function toTable(rows, header) {
  const body = rows.slice(header).filter(filled);
  const names = rows[header - 1] ?? [];
  const length = body.reduce((widest, row) => Math.max(widest, row.length), names.length);
  return {
    columns: Array.from({ length }, (_, i) => names[i]?.trim() || (length > 1 ? `column ${i + 1}` : "text")),
    rows: body.map((row) => Array.from({ length }, (_, i) => row[i] ?? "")),
  };
}

const FORMULA = /^(\s*[=+@-]|[\t\r])/;
const NUMBER = /^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$/;

/** Return `rows` as a file for Excel. A cell that a spreadsheet would run as a formula gets an apostrophe before it. */
export function writeCsv(rows, separator) {
  const guard = (cell) => (FORMULA.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell);
  // Any separator is quoted, since a spreadsheet may split at another than the file's.
  const quote = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const lines = rows.map((row) => `${row.map((cell) => quote(guard(String(cell ?? "")))).join(separator)}\n`);
  return new Blob(["\ufeff", lines.join("")], { type: "text/csv" });
}
