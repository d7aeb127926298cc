package catalog

import (
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

func (p *program) like(text, pattern value, escape string) value {
	exact := text.exact || pattern.exact
	compiled := map[string]*regexp.Regexp{}
	return p.call(fmt.Sprint("LIKE", exact, escape), bitType, strict(func(args []driver.Value) (any, error) {
		pattern := args[1].(string)
		if compiled[pattern] == nil {
			re, err := regexp.Compile(likeExpression(pattern, escape, exact))
			if err != nil {
				return nil, tsql.Unsupported("the LIKE pattern %q", pattern)
			}
			compiled[pattern] = re
		}
		return truth(compiled[pattern].MatchString(args[0].(string))), nil
	}), p.cast(text, textType), p.cast(pattern, textType))
}

// likeExpression rewrites a LIKE pattern as a regular expression.
func likeExpression(pattern, escape string, exact bool) string {
	var re strings.Builder
	if !exact {
		re.WriteString("(?i)")
	}
	re.WriteString("(?s)^")
	escaped, inSet := false, false
	for _, r := range pattern {
		switch char := string(r); {
		case escaped:
			escaped = false
			re.WriteString(regexp.QuoteMeta(char))
		case char == escape:
			escaped = true
		case !inSet && r == '[', inSet && r == ']':
			inSet = !inSet
			re.WriteRune(r)
		case inSet && r == '^':
			re.WriteRune(r)
		case !inSet && r == '%':
			re.WriteString(".*")
		case !inSet && r == '_':
			re.WriteString(".")
		default:
			re.WriteString(regexp.QuoteMeta(char))
		}
	}
	return re.String() + "$"
}
