package tsql

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Kind is the class of a token.
type Kind int

const (
	End      Kind = iota // past the last token
	Word                 // a keyword or a bare identifier
	Quoted               // [name] or "name"
	String               // 'text' or N'text'
	Number               // 12, 1.5 or 1e3, without a sign
	Binary               // 0x1F
	Variable             // @name or @@name
	Symbol               // an operator or punctuation
)

// Token is one lexical element.
type Token struct {
	Kind Kind
	// Text is the value: without quotes or escapes, and for Binary the bytes.
	Text string
	// Unicode tells N'text' from 'text'.
	Unicode bool

	start, end int
}

const maxIdentifier = 128

// lex splits a batch into tokens, dropping white space and comments.
func lex(text string) ([]Token, error) {
	tokens := make([]Token, 0, len(text)/6+1)
	for at := 0; ; {
		var err error
		if at, err = skipBlanks(text, at); err != nil {
			return nil, err
		}
		if at == len(text) {
			return tokens, nil
		}
		token, size, err := lexToken(text[at:])
		if err != nil {
			return nil, err
		}
		if token.Kind == Word || token.Kind == Quoted {
			if err := checkIdentifier(token.Text); err != nil {
				return nil, err
			}
		}
		token.start, token.end = at, at+size
		tokens = append(tokens, token)
		at += size
	}
}

func checkIdentifier(name string) error {
	if name == "" {
		return Errorf(1038, 15, "An object or column name is missing or empty.")
	}
	if len(name) > maxIdentifier && len(utf16.Encode([]rune(name))) > maxIdentifier {
		return Errorf(103, 15, "The identifier that starts with '%.128s' is too long. Maximum length is 128.", name)
	}
	return nil
}

func skipBlanks(text string, at int) (int, error) {
	for at < len(text) {
		switch rest := text[at:]; {
		case strings.IndexByte(" \t\r\n\f\v", rest[0]) >= 0:
			at++
		case strings.HasPrefix(rest, "--"):
			at += span(rest, func(r rune) bool { return r != '\n' })
		case strings.HasPrefix(rest, "/*"):
			size, err := blockComment(rest)
			if err != nil {
				return 0, err
			}
			at += size
		default:
			return at, nil
		}
	}
	return at, nil
}

// blockComment measures a comment; in T-SQL they nest.
func blockComment(text string) (int, error) {
	depth := 0
	for at := 0; at+1 < len(text); at++ {
		switch text[at : at+2] {
		case "/*":
			depth++
			at++
		case "*/":
			depth--
			at++
			if depth == 0 {
				return at + 1, nil
			}
		}
	}
	return 0, Errorf(113, 15, "Missing end comment mark '*/'.")
}

func lexToken(text string) (Token, int, error) {
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case first == '[':
		return lexQuoted(text, Quoted, ']')
	case first == '"':
		return lexQuoted(text, Quoted, '"')
	case first == '\'':
		return lexString(text)
	case strings.HasPrefix(text, "N'"):
		token, size, err := lexQuoted(text[1:], String, '\'')
		token.Unicode = true
		return token, size + 1, err
	case strings.HasPrefix(text, "0x"), strings.HasPrefix(text, "0X"):
		return lexBinary(text)
	case isDigit(first), first == '.' && len(text) > 1 && isDigit(rune(text[1])):
		return plain(Number, text[:numberSize(text)])
	case first == '@':
		return plain(Variable, text[:span(text, inWord)])
	case unicode.IsLetter(first), first == '_', first == '#':
		return plain(Word, text[:span(text, inWord)])
	case len(text) > 1 && strings.Contains(" <> <= >= != ", " "+text[:2]+" "):
		return plain(Symbol, text[:2])
	case strings.ContainsRune("(),.;=<>+-*/%&|^~:", first):
		return plain(Symbol, text[:1])
	}
	return Token{}, 0, Errorf(102, 15, "Incorrect syntax near '%c'.", first)
}

func plain(kind Kind, text string) (Token, int, error) {
	return Token{Kind: kind, Text: text}, len(text), nil
}

// lexString reads a literal without N, which loses what the server's code page lacks.
func lexString(text string) (Token, int, error) {
	token, size, err := lexQuoted(text, String, '\'')
	token.Text = strings.Map(func(r rune) rune {
		if r > unicode.MaxLatin1 {
			return '?'
		}
		return r
	}, token.Text)
	return token, size, err
}

// A backslash at the end of a line joins a string to the next line.
var continuations = strings.NewReplacer("\\\n", "", "\\\r\n", "")

func lexQuoted(text string, kind Kind, closer byte) (Token, int, error) {
	for at := 1; at < len(text); at++ {
		if text[at] != closer {
			continue
		}
		if at+1 < len(text) && text[at+1] == closer {
			at++
			continue
		}
		single := string(closer)
		inner := strings.ReplaceAll(text[1:at], single+single, single)
		if kind == String {
			inner = continuations.Replace(inner)
		}
		return Token{Kind: kind, Text: inner}, at + 1, nil
	}
	return Token{}, 0, Errorf(105, 15, "Unclosed quotation mark after the character string '%.100s'.", text[1:])
}

func lexBinary(text string) (Token, int, error) {
	size := 2 + span(text[2:], func(r rune) bool { return unicode.Is(unicode.ASCII_Hex_Digit, r) })
	value, err := hex.DecodeString(strings.Repeat("0", size%2) + text[2:size])
	return Token{Kind: Binary, Text: string(value)}, size, err
}

func numberSize(text string) int {
	size := span(text, isDigit)
	if strings.HasPrefix(text[size:], ".") {
		size += 1 + span(text[size+1:], isDigit)
	}
	if size < len(text) && (text[size] == 'e' || text[size] == 'E') {
		size++
		if size < len(text) && (text[size] == '+' || text[size] == '-') {
			size++
		}
		size += span(text[size:], isDigit)
	}
	return size
}

// span measures the prefix of text whose characters all pass the test.
func span(text string, within func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, within))
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '@' || r == '#' || r == '$'
}
