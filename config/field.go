package config

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
)

// field is one key of a struct that is decoded. Beside yaml and help, its tags are:
//
//	oneof:"a b"     the texts that it takes, in any letter case
//	min:"1" max:"9" the range of a number
//	off:"true"      one of offWords makes it zero
//	commas:"true"   one text may hold a whole list, separated by commas
type field struct {
	key string
	reflect.StructField
}

var offWords = []string{"off", "none", "false", "no"}

func isOff(text string) bool { return slices.Contains(offWords, strings.ToLower(text)) }

// fieldsOf lists a struct's keys, with those of its inline structs.
func fieldsOf(t reflect.Type) (fields []field) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		switch key, flags, _ := strings.Cut(f.Tag.Get("yaml"), ","); {
		case strings.Contains(flags, "inline"):
			for _, inner := range fieldsOf(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		case key != "" && key != "-":
			fields = append(fields, field{key, f})
		}
	}
	return fields
}

func keysOf(t reflect.Type) (keys []string) {
	for _, f := range fieldsOf(t) {
		keys = append(keys, f.key)
	}
	return keys
}

// readsText reports whether a type reads itself from one text.
func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// hasKeys reports whether a type is written as a mapping, or a list of them.
func hasKeys(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		return hasKeys(t.Elem())
	}
	return t.Kind() == reflect.Map || t == reflect.TypeFor[options]() || len(fieldsOf(t)) > 0
}
