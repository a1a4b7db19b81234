// The search rule of evaluation/analysis/search.py, which also made the texts that are searched here.
const UNSPACED = "\\u3040-\\u30ff\\u3400-\\u9fff";
const RUN_OF_LETTERS = `(?:(?![${UNSPACED}])[\\p{L}\\p{N}])+`;
const WORD = new RegExp(`${RUN_OF_LETTERS}(?:-(?<!\\p{Nd}-)(?!\\p{Nd})${RUN_OF_LETTERS})*|[${UNSPACED}]`, "gu");
const TERM = /["“”]([^"“”]*)["“”]?|([^\s"“”]+)/g;

const wordsOf = (text) => text.normalize("NFKC").toUpperCase().match(WORD) ?? [];

/** The positions of the episodes that a query finds. A key is [split, scene id, episode id]. */
function search(query, keys, texts) {
  const positions = keys.map((_, index) => index);
  const parts = query.trim().replace(/^["'“”]+|["'“”]+$/g, "").toUpperCase().split(/\s*(?:::|·)\s*/);
  if (parts.length === 2 || parts.length === 3) {
    const isNamed = (index) => keys[index].slice(-parts.length).every((part, at) => part.toUpperCase() === parts[at]);
    const named = positions.filter(isNamed);
    if (named.length) return named;
  }
  const terms = [...query.matchAll(TERM)].map(([, quoted, bare]) => wordsOf(quoted ?? bare));
  const phrases = terms.filter((words) => words.length).map((words) => ` ${words.join(" ")} `);
  const found = positions.filter((index) => phrases.every((phrase) => texts[index].includes(phrase)));
  const typed = new Set(query.split(/\s+/));
  return found.sort((a, b) => typed.has(keys[b][2]) - typed.has(keys[a][2]));
}
