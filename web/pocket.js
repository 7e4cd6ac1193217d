// A pocket model. Each part repeats a notebook of lowlm's, named beside it, and a test holds the two to the same answers.

const BUCKETS = 2 ** 20;
const LONGEST_RUN = 5;
const LONGEST_PIECE = 16;
const MEAN_BEYOND = 64;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));

// Hashes of n-grams, in 64 bits: predictors/ngrams.
const BASE = 0x100000001b3n;
const MIX = 0x9e3779b97f4a7c15n;
const wrap = (number) => BigInt.asUintN(64, number);

function bucket(hash) {
  const mixed = wrap(hash * MIX);
  return Number(wrap((mixed ^ (mixed >> 32n)) * MIX) >> 44n);
}

/** Return the buckets of the runs of letters in a word with these `codes`. The spaces at its ends count as letters. */
function letterBuckets(codes) {
  const spaced = [32, ...codes, 32].map(BigInt);
  return spaced.flatMap((_, start) => {
    let hash = 0n;
    const runs = spaced.slice(start, start + LONGEST_RUN).map((code) => bucket((hash = wrap(hash * BASE + code))));
    return spaced[start] === 32n ? runs.slice(1) : runs;
  });
}

/** Return the places in the sorted `keys` of the longest pieces that spell a word: predictors/pieces. */
function spell(codes, keys) {
  const pieces = [];
  for (let start = 0, end; start < codes.length; start = end) {
    let hash = start ? 0x01000193 : 0x811c9dc5;
    let longest = -1;
    end = start + 1;
    codes.slice(start, start + LONGEST_PIECE).forEach((code, i) => {
      hash = Math.imul(hash + code, 0x9e3779b1) >>> 0;
      const place = search(keys, hash);
      if (place >= 0) [longest, end] = [place, start + i + 1];
    });
    if (longest >= 0) pieces.push(longest);
  }
  return pieces;
}

/** Return the place of `key` in `sorted`, or -1. */
function search(sorted, key) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  return sorted[low] === key ? low : -1;
}

function unpack(Type, base64) {
  const characters = atob(base64);
  return new Type(new Uint8Array(characters.length).map((_, i) => characters.charCodeAt(i)).buffer);
}

const TELLING_WORDS = 3;
const CONTEXT = 400; // characters on each side that a word is judged in, so that a long text takes no longer for each
const CACHED_WORDS = 100_000;
const SPACES = /[\p{White_Space}\x1c-\x1f]+/gu; // what Python splits at

export class Pocket {
  blockRows = 250;
  #words = new Map();

  /** `saved` is what deploy/pocket_page wrote into the page. */
  constructor(saved) {
    Object.assign(this, saved);
    this.buckets = unpack(Int32Array, saved.buckets);
    this.idf = unpack(Float32Array, saved.idf);
    this.keys = unpack(Uint32Array, saved.keys);
    this.weights = unpack(Int16Array, saved.weights);
    this.counts = new Int32Array(this.buckets.length); // all zero between texts
    this.token = new RegExp(saved.token, "gu");
    this.word = new RegExp(saved.word, "gu");
  }

  /** Return the hash of a folded `word`, and the rows of weights that its n-grams and its pieces have. */
  #look(word) {
    if (!this.#words.has(word)) {
      if (this.#words.size > CACHED_WORDS) this.#words.clear();
      const codes = Array.from(word, (letter) => letter.codePointAt(0));
      const hash = codes.reduceRight((total, code) => wrap((total + BigInt(code)) * BASE), 0n);
      const ngrams = [...letterBuckets(codes), BUCKETS + bucket(hash)].map((found) => search(this.buckets, found));
      this.#words.set(word, { hash, ngrams, pieces: spell(codes, this.keys) });
    }
    return this.#words.get(word);
  }

  /** Return the TF-IDF of the n-grams in `words`, as rows of weights with a value for each. */
  #tfIdf(words) {
    const rows = [];
    const count = (row) => row >= 0 && this.counts[row]++ === 0 && rows.push(row);
    words.forEach((word, i) => {
      word.ngrams.forEach(count);
      if (i) count(search(this.buckets, BUCKETS + bucket(wrap(words[i - 1].hash * MIX + word.hash))));
    });
    const values = rows.map((row) => (1 + Math.log(this.counts[row])) * this.idf[row]);
    const half = (row) => (this.buckets[row] < BUCKETS ? 0 : 1);
    const squares = [0, 0];
    rows.forEach((row, i) => {
      squares[half(row)] += values[i] ** 2;
      this.counts[row] = 0;
    });
    return [rows, values.map((value, i) => value / Math.sqrt(2 * squares[half(rows[i])]))];
  }

  /** Return the probability of each label: predictors/pocket. */
  #probabilities(text) {
    const folded = Array.from(text.normalize("NFC").replace(SPACES, " "), (letter) => this.folds[letter] ?? letter).join("");
    const words = (folded.match(this.token) ?? []).map((word) => this.#look(word));
    const logits = this.about.labels.map(() => 0);
    const add = (row, value) => {
      for (let i = 0; i < logits.length; i++) logits[i] += value * this.scale * this.weights[row * logits.length + i];
    };
    const [rows, values] = this.#tfIdf(words);
    rows.forEach((row, i) => add(row, values[i]));
    const pieces = words.flatMap((word) => word.pieces);
    const share = 1 / Math.sqrt(pieces.length * Math.max(1, pieces.length / MEAN_BEYOND));
    for (const piece of pieces) add(this.buckets.length + piece, share);
    add(this.buckets.length + this.keys.length, 1); // the bias
    if (this.about.multi_label) return logits.map(sigmoid);
    const highest = Math.max(...logits);
    const odds = logits.map((logit) => Math.exp(logit - highest));
    const total = sum(odds);
    return odds.map((each) => each / total);
  }

  /** Return which labels to give: predictors/decisions. */
  #decide(probabilities) {
    const passed = probabilities.map((p, i) => p >= (this.thresholds[i] ?? (this.about.multi_label ? 0.5 : Infinity)));
    if (this.about.multi_label) return passed;
    const merits = probabilities.map((p, i) => p + passed[i]);
    const winner = merits.indexOf(Math.max(...merits));
    return merits.map((_, i) => i === winner);
  }

  /** Return the chance that the whole answer is right: predictors/calibration. */
  #confidence(probabilities, chosen) {
    if (!this.about.multi_label) return probabilities[chosen.indexOf(true)];
    const certainties = probabilities.map((p, i) => (chosen[i] ? p : 1 - p));
    const logit = (p) => Math.log(p / (1 - p));
    const bounds = [certainties.reduce((a, b) => a * b), Math.min(...certainties)];
    const [all, weakest] = bounds.map((p) => logit(Math.min(Math.max(p, 1e-9), 1 - 1e-9)));
    const { product, least, shift } = this.answer_calibration;
    return sigmoid(product * all + least * weakest + shift);
  }

  /** Return for each of `texts` what `lowlm serve` would. */
  answer(texts) {
    const { labels: names, multi_label } = this.about;
    const asList = multi_label && names.some((name) => name.includes("|"));
    return texts.map((text) => {
      if (!text.replace(SPACES, "")) return { prediction: "", labels: [], confidence: null, probabilities: null };
      const probabilities = this.#probabilities(text);
      const chosen = this.#decide(probabilities);
      const labels = names.filter((_, i) => chosen[i]);
      return {
        prediction: asList ? `[${labels.map((label) => JSON.stringify(label)).join(", ")}]` : labels.join("|") || "[]",
        labels,
        confidence: this.#confidence(probabilities, chosen),
        probabilities: Object.fromEntries(names.map((name, i) => [name, probabilities[i]])),
      };
    });
  }

  /** Return the places of the words without which each label that `text` is given would lose most. */
  explain(text) {
    const logOdds = (stretch) => this.#probabilities(stretch).map((p) => Math.log((p + 1e-9) / (1 + 1e-9 - p)));
    let [passed, place] = [0, 0]; // in JavaScript's units, and in characters
    const words = [...text.matchAll(this.word)].map(({ 0: word, index }) => {
      place += [...text.slice(passed, index)].length;
      passed = index;
      const before = text.slice(Math.max(0, index - CONTEXT), index);
      const after = text.slice(index + word.length, index + word.length + CONTEXT);
      const without = logOdds(before + (/^[\p{L}\p{N}]/u.test(word) ? "" : " ") + after);
      const weights = logOdds(before + word + after).map((whole, i) => whole - without[i]);
      return { start: place, end: place + [...word].length, weights };
    });
    const strongest = (label) =>
      words.filter((word) => word.weights[label] > 0).sort((a, b) => b.weights[label] - a.weights[label]);
    return this.#decide(this.#probabilities(text)).flatMap((given, i) => (given ? strongest(i).slice(0, TELLING_WORDS) : []));
  }
}
