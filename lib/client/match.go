package client

import (
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// ambiguous has each capital that stands for more than one small letter: Turkish has an i with no
// dot, and Greek capitals drop their accents. Such a capital matches each, but they do not match each other.
var ambiguous = map[rune]string{
	'I': "iı", 'Α': "αά", 'Ε': "εέ", 'Η': "ηή", 'Ι': "ιί", 'Ο': "οό", 'Υ': "υύ", 'Ω': "ωώ", 'Ϊ': "ϊΐ", 'Ϋ': "ϋΰ",
}

var plainLetters = regexp.MustCompile(`[^IΑΕΗΙΟΥΩΪΫ]+`)

// endOfLetter keeps a word from matching a letter that a following accent, voicing mark or nukta makes another one.
const endOfLetter = `(?:$|[^\x{300}-\x{36f}\x{3099}\x{309a}\x{93c}\x{9bc}\x{a3c}\x{b3c}])`

// fold gives one spelling to texts that differ only in letter case, or in how an accent is encoded.
// It leaves the ambiguous capitals as they are.
func fold(text string) string {
	text = strings.ReplaceAll(norm.NFC.String(text), "İ", "i")
	return norm.NFC.String(plainLetters.ReplaceAllStringFunc(text, cases.Fold().String))
}

// query is a search's words. The JavaScript SDK has the same rule, and testdata/vectors/search.json holds both to it.
type query []*regexp.Regexp

func parseQuery(text string) (q query) {
	for word := range strings.FieldsSeq(fold(strings.ToValidUTF8(text, "\ufffd"))) {
		var pattern strings.Builder
		for _, letter := range word {
			pattern.WriteString(patternOf(letter))
		}
		q = append(q, regexp.MustCompile(pattern.String()+endOfLetter))
	}
	return q
}

func patternOf(letter rune) string {
	for capital, small := range ambiguous {
		if letter == capital {
			return "[" + string(capital) + small + "]"
		}
		if strings.ContainsRune(small, letter) {
			return "[" + string(capital) + string(letter) + "]"
		}
	}
	return regexp.QuoteMeta(string(letter))
}

// matches reports whether text has every word, in any order.
func (q query) matches(text string) bool {
	folded := fold(text)
	for _, word := range q {
		if !word.MatchString(folded) {
			return false
		}
	}
	return true
}
