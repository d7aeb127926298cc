package value

import (
	"strconv"
	"strings"
	"unicode"
)

// Plain makes text safe to show as one line: line breaks, terminal escapes and
// changes of writing direction are spelt out, as in \n or \x1b.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			plain.WriteRune(r)
		}
	}
	return plain.String()
}
