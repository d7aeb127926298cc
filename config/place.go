package config

import (
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// place is a value in the file, with the line and the keys that lead to it.
type place struct {
	// node is nil if there is no such value. The line is then its parent's.
	node *yaml.Node
	// line is 0 for what comes from the command line.
	line int
	path string
}

// setFlag is where options from the command line are said to be.
var setFlag = place{path: "--set"}

func (p place) given() bool { return p.node != nil }

func (p place) is(kind yaml.Kind) bool { return p.given() && p.node.Kind == kind }

func (p place) null() bool { return p.is(yaml.ScalarNode) && p.node.ShortTag() == "!!null" }

func (p place) child(key string, node *yaml.Node, line int) place {
	switch p.path {
	case "":
		return place{node, line, key}
	case setFlag.path:
		return place{node, line, p.path + " " + key}
	}
	return place{node, line, p.path + "." + key}
}

// entries yields a mapping's keys in order.
func (p place) entries() iter.Seq2[string, place] {
	return func(yield func(string, place) bool) {
		for i := 0; p.is(yaml.MappingNode) && i < len(p.node.Content); i += 2 {
			key := p.node.Content[i]
			if !yield(key.Value, p.child(showable(key.Value), p.node.Content[i+1], key.Line)) {
				return
			}
		}
	}
}

// items lists a sequence. Any other value is a list of one.
func (p place) items() []place {
	if !p.given() || p.null() {
		return nil
	}
	if !p.is(yaml.SequenceNode) {
		return []place{p}
	}
	items := make([]place, len(p.node.Content))
	for i, node := range p.node.Content {
		items[i] = p.child(strconv.Itoa(i), node, node.Line)
	}
	return items
}

// item is the place of a list's i-th value, or of the text that it was split from.
func (p place) item(i int) place {
	if p.is(yaml.SequenceNode) && i < len(p.node.Content) {
		return p.child(strconv.Itoa(i), p.node.Content[i], p.node.Content[i].Line)
	}
	return p
}

// at follows keys, and indexes into lists.
func (p place) at(keys ...string) place {
	for _, key := range keys {
		p = p.step(key)
	}
	return p
}

func (p place) step(key string) place {
	for i := 0; p.is(yaml.MappingNode) && i < len(p.node.Content); i += 2 {
		if name := p.node.Content[i]; name.Value == key {
			return p.child(showable(key), p.node.Content[i+1], name.Line)
		}
	}
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(p.items()) {
		return p.item(i)
	}
	return p.child(showable(key), nil, p.line)
}

// layers are mappings that are laid over each other: the last one wins.
type layers []place

// at finds where a dotted key got its value. If no layer has it, that is where
// the nearest key above it is, or else where it is missing from home.
func (l layers) at(home place, dotted string) place {
	if dotted == "" {
		return home
	}
	keys := strings.Split(dotted, ".")
	for depth := len(keys); depth > 0; depth-- {
		for i := len(l) - 1; i >= 0; i-- {
			if l[i].at(keys[:depth]...).given() {
				return l[i].at(keys...)
			}
		}
	}
	return home.at(keys...)
}
