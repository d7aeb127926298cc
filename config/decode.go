package config

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/maintd/maintd/tasks"
)

// decode lays what is at a place over *into. Mappings merge key by key, and
// anything else replaces. Nothing that *into shares with a copy of it changes.
//
// The YAML library's own decoder would read 010 as 8, drop a database called
// null, and name Go types in its errors.
func (ps *problems) decode(at place, into any) {
	if at.given() {
		ps.decodeValue(at, reflect.ValueOf(into).Elem(), "")
	}
}

func (ps *problems) decodeValue(at place, v reflect.Value, tag reflect.StructTag) {
	t := v.Type()
	if at.line == 0 && t.Kind() != reflect.String {
		at = expandFlag(at)
	}
	switch scalar := at.is(yaml.ScalarNode); {
	case at.null() && hasKeys(t):
	case at.null():
		ps.add(at, "has no value; give one or remove it, and put the text null or ~ in quotes")
	case scalar && tag.Get("off") != "" && isOff(at.node.Value):
		v.SetZero()
	case t.Kind() == reflect.Pointer:
		fresh := reflect.New(t.Elem())
		if !v.IsNil() {
			fresh.Elem().Set(v.Elem())
		}
		ps.decodeValue(at, fresh.Elem(), tag)
		v.Set(fresh)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[replayer]()):
		ps.replay(at, v.Addr().Interface().(replayer))
	case scalar && t.Kind() == reflect.String && cutByComment(at.node):
		ps.add(at, "all from the # on is read as a comment; put the text in single quotes, or a space after the #")
	case scalar && (readsText(t) || t.Kind() != reflect.Slice && !hasKeys(t)):
		if err := decodeText(at.node.Value, v, tag); err != nil {
			ps.add(at, "%s", hideValue(err, at.node.Value))
		}
	case t.Kind() == reflect.Slice && !readsText(t):
		ps.decodeList(at, v, tag)
	case !hasKeys(t):
		ps.add(at, "takes a single value; put one that starts with [ or { in quotes")
	case !at.is(yaml.MappingNode):
		ps.add(at, "takes keys with values, each written like `key: value` on an indented line")
	case t.Kind() == reflect.Map:
		ps.decodeMap(at, v)
	case t != reflect.TypeFor[options]():
		ps.decodeStruct(at, v)
	}
}

// cutByComment spots unquoted text such as DROP TABLE #work.
func cutByComment(node *yaml.Node) bool {
	return node.Style == 0 && strings.Contains(node.Value, " ") && len(node.LineComment) > 1 && node.LineComment[1] != ' '
}

// expandFlag reads a --set value as YAML if it starts like a mapping or a list of them.
func expandFlag(at place) place {
	var document yaml.Node
	text := at.node.Value
	if !strings.HasPrefix(strings.TrimLeft(text, "[ "), "{") || yaml.Load([]byte(text), &document) != nil {
		return at
	}
	t := tidier{problems: &problems{}}
	if node := t.tidy(document.Content[0], 0); t.err() == nil {
		at.node = withoutLines(node)
	}
	return at
}

func withoutLines(node *yaml.Node) *yaml.Node {
	node.Line = 0
	for _, child := range node.Content {
		withoutLines(child)
	}
	return node
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// replayer is an option that is decoded when it asks, and as often: a task lays
// a table's override over the job's options once it has them all.
type replayer interface {
	UnmarshalYAML(decode func(into any) error) error
}

func (ps *problems) replay(at place, r replayer) {
	err := r.UnmarshalYAML(func(into any) error {
		ps.decode(at, into)
		return nil
	})
	ps.addOptionErrors(at, layers{at}, err)
}

func (ps *problems) decodeList(at place, v reflect.Value, tag reflect.StructTag) {
	items := at.items()
	if at.is(yaml.ScalarNode) && (tag.Get("commas") != "" || at.line == 0) {
		items = nil
		for _, text := range tasks.Split(at.node.Value) {
			items = append(items, place{textNode(text), at.line, at.path})
		}
		if len(items) == 0 {
			ps.add(at, "has no value")
		}
	}
	list := reflect.MakeSlice(v.Type(), len(items), len(items))
	for i, item := range items {
		ps.decodeValue(item, list.Index(i), tag)
	}
	v.Set(list)
}

func (ps *problems) decodeMap(at place, v reflect.Value) {
	t := v.Type()
	merged := reflect.MakeMap(t)
	for key, element := range v.Seq2() {
		merged.SetMapIndex(key, element)
	}
	for name, entry := range at.entries() {
		key := reflect.New(t.Key()).Elem()
		element := reflect.New(t.Elem()).Elem()
		if err := decodeText(name, key, ""); err != nil {
			ps.add(entry, "%s", hideValue(err, name))
		}
		if old := merged.MapIndex(key); old.IsValid() {
			element.Set(old)
		}
		ps.decodeValue(entry, element, "")
		merged.SetMapIndex(key, element)
	}
	v.Set(merged)
}

var keyForm = regexp.MustCompile(`^[\w -]+$`)

func (ps *problems) decodeStruct(at place, v reflect.Value) {
	fields := fieldsOf(v.Type())
	keys := keysOf(v.Type())
	for key, entry := range at.entries() {
		switch i := slices.Index(keys, key); {
		case i >= 0:
			ps.decodeValue(entry, v.FieldByIndex(fields[i].Index), fields[i].Tag)
		case at.path == "" && strings.HasPrefix(key, "x-"): // a home for anchors
		case key == "password" || key == "token":
			ps.add(entry, "a secret does not belong in the config; use %s_env or %[1]s_file", key)
		case at.node.Style&yaml.FlowStyle != 0 && entry.null(), !keyForm.MatchString(key):
			// Likely the tail of a value, perhaps of a password, so it is not named.
			ps.add(place{line: entry.line, path: at.path}, "has text that is not a key; "+
				"within { } put a value that holds a comma in quotes, and leave a space after each colon")
		default:
			ps.add(entry, "unknown key; %s", suggest(key, keys))
		}
	}
}

var truths = map[string]bool{
	"true": true, "yes": true, "y": true, "on": true, "1": true,
	"false": false, "no": false, "n": false, "off": false, "0": false,
}

func decodeText(text string, v reflect.Value, tag reflect.StructTag) error {
	word := strings.ToLower(strings.TrimSpace(text))
	switch choices := strings.Fields(tag.Get("oneof")); {
	case readsText(v.Type()):
		return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case v.Kind() == reflect.String && len(choices) > 0:
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, word) })
		if i < 0 {
			return fmt.Errorf("%q is not valid; %s", text, suggest(text, choices))
		}
		v.SetString(choices[i])
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		truth, known := truths[word]
		if !known {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		v.SetBool(truth)
	default:
		return decodeNumber(text, v, tag)
	}
	return nil
}

// decodeNumber reads decimal numbers only. A fraction may be marked as a percentage.
func decodeNumber(text string, v reflect.Value, tag reflect.StructTag) error {
	digits := strings.TrimSpace(text)
	var n float64
	if v.CanFloat() {
		var err error
		digits = strings.TrimSpace(strings.TrimSuffix(digits, "%"))
		n, err = strconv.ParseFloat(digits, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return fmt.Errorf("%q is not a number; write it like 80 or 2.5", text)
		}
		v.SetFloat(n)
	} else {
		whole, err := strconv.ParseInt(digits, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number, or is too large; write digits only", text)
		}
		n = float64(whole)
		v.SetInt(whole)
	}
	if least, err := strconv.ParseFloat(tag.Get("min"), 64); err == nil && n < least {
		return fmt.Errorf("%s is too small; the least is %s", digits, tag.Get("min"))
	}
	if most, err := strconv.ParseFloat(tag.Get("max"), 64); err == nil && n > most {
		return fmt.Errorf("%s is too large; the most is %s", digits, tag.Get("max"))
	}
	return nil
}

// hideValue keeps a DSN or URL that was put under the wrong key out of that key's error.
func hideValue(err error, text string) string {
	lower := strings.ToLower(text)
	if strings.Contains(lower, "://") || strings.Contains(lower, "password") || strings.Contains(lower, "pwd=") || len(text) > 4*maxShown {
		return "does not take this value, which is not shown since it may hold a secret; check the key and the indentation"
	}
	return err.Error()
}
