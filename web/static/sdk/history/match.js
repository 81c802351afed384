// What a search finds. The Go SDK has the same rule, and testdata/vectors/search.json holds both to it.

// Each of these capitals stands for more than one small letter: Turkish has an i with no dot, and Greek
// capitals drop their accents. Such a capital matches each, but they do not match each other.
const AMBIGUOUS = ['Iiı', 'Ααά', 'Εεέ', 'Ηηή', 'Ιιί', 'Οοό', 'Υυύ', 'Ωωώ', 'Ϊϊΐ', 'Ϋϋΰ'];
const PLAIN_LETTERS = /[^IıΑΕΗΙΟΥΩΪΫ]+/g;
// A following accent, voicing mark or nukta makes the last letter another one.
const END_OF_LETTER = String.raw`(?![\u0300-\u036f\u3099\u309a\u093c\u09bc\u0a3c\u0b3c])`;

/**
 * One spelling for texts that differ only in letter case, or in how an accent is encoded. It leaves the ambiguous
 * capitals as they are. Going through upper case makes ß equal to ss.
 * @param {string} text
 */
const fold = (text) =>
  text
    .normalize('NFC')
    .replaceAll('İ', 'i')
    .replace(PLAIN_LETTERS, (run) => run.toLowerCase().toUpperCase().toLowerCase().replaceAll('ς', 'σ'))
    .normalize('NFC');

/** @param {string} letter */
function patternOf(letter) {
  const family = AMBIGUOUS.find((letters) => letters.includes(letter));
  if (!family) return letter.replace(/[\\^$.*+?()[\]{}|]/, '\\$&');
  return letter === family[0] ? `[${family}]` : `[${family[0]}${letter}]`;
}

/**
 * @param {string} query
 * @returns {((text: string) => boolean) | undefined} whether a text has every word, or nothing if there is no word
 */
export function matcherOf(query) {
  const words = fold(query).split(/\s+/).filter(Boolean);
  const patterns = words.map((word) => new RegExp([...word].map(patternOf).join('') + END_OF_LETTER));
  if (patterns.length === 0) return undefined;
  return (text) => {
    const folded = fold(text);
    return patterns.every((pattern) => pattern.test(folded));
  };
}
