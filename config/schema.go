package config

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Schema describes the config file as a JSON Schema, for editors. It is made
// from the same types and tags as the decoder follows. What only Parse can
// tell, such as whether a name is defined, is not in it.
func Schema(definitions []tasks.Definition) ([]byte, error) {
	root := schemaOf(reflect.TypeFor[file](), "")
	root.Version = jsonschema.Version
	root.Title = "maintd config"
	root.PatternProperties = map[string]*jsonschema.Schema{"^x-": jsonschema.TrueSchema}
	root.Definitions = jsonschema.Definitions{}

	job := root.Properties.Value("jobs").AdditionalProperties
	task := job.Properties.Value("task")
	byTask := root.Properties.Value("defaults").Properties.Value("options")
	byTask.Properties = jsonschema.NewProperties()
	byTask.AdditionalProperties = jsonschema.FalseSchema
	task.AnyOf = nil
	task.Extras = nil
	for _, d := range definitions {
		root.Definitions[d.Name] = schemaOf(reflect.TypeOf(d.New()), "")
		options := &jsonschema.Schema{Ref: "#/$defs/" + d.Name}
		byTask.Properties.Set(d.Name, options)
		task.AnyOf = append(task.AnyOf, &jsonschema.Schema{Const: d.Name, Description: d.Help})

		inOverride := having("options", options)
		inOverride.Items = having("options", options)
		inJob := having("options", options)
		inJob.Properties.Set("overrides", inOverride)
		job.AllOf = append(job.AllOf, &jsonschema.Schema{If: having("task", &jsonschema.Schema{Const: d.Name}), Then: inJob})
	}
	return json.MarshalIndent(root, "", "  ")
}

func having(key string, schema *jsonschema.Schema) *jsonschema.Schema {
	s := &jsonschema.Schema{Properties: jsonschema.NewProperties()}
	s.Properties.Set(key, schema)
	return s
}

// ofTypes allows several JSON types, which the library's Type cannot.
func ofTypes(types ...string) *jsonschema.Schema {
	return &jsonschema.Schema{Extras: map[string]any{"type": types}}
}

func anyOf(schemas ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: schemas}
}

// schemaOf has a case for each of decodeValue's.
func schemaOf(t reflect.Type, tag reflect.StructTag) *jsonschema.Schema {
	switch {
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case readsText(t) && hasKeys(t):
		return anyOf(textSchema(t, tag), structSchema(t))
	case readsText(t) || t.Kind() != reflect.Slice && !hasKeys(t):
		return textSchema(t, tag)
	case t.Kind() == reflect.Slice:
		item := schemaOf(t.Elem(), tag)
		return anyOf(&jsonschema.Schema{Type: "array", Items: item}, item)
	case t.Kind() == reflect.Map:
		s := ofTypes("object", "null")
		s.AdditionalProperties = schemaOf(t.Elem(), "")
		return s
	case t == reflect.TypeFor[options]():
		return ofTypes("object", "null")
	}
	return structSchema(t)
}

func structSchema(t reflect.Type) *jsonschema.Schema {
	s := ofTypes("object", "null")
	s.Properties = jsonschema.NewProperties()
	s.AdditionalProperties = jsonschema.FalseSchema
	for _, f := range fieldsOf(t) {
		property := schemaOf(f.Type, f.Tag)
		if f.Tag.Get("off") != "" {
			property = anyOf(property, &jsonschema.Schema{Enum: append(enum(offWords), false)})
		}
		property.Description = f.Tag.Get("help")
		s.Properties.Set(f.key, property)
	}
	return s
}

func textSchema(t reflect.Type, tag reflect.StructTag) *jsonschema.Schema {
	least := json.Number(tag.Get("min"))
	most := json.Number(tag.Get("max"))
	choices := strings.Fields(tag.Get("oneof"))
	switch {
	case t == reflect.TypeFor[value.Duration]():
		return anyOf(&jsonschema.Schema{Type: "string", Pattern: `^(0|( *\d+(\.\d+)? *[A-Za-z]+)+)$`}, &jsonschema.Schema{Enum: []any{0}})
	case len(choices) > 0:
		return &jsonschema.Schema{Enum: enum(choices)}
	case readsText(t) || t.Kind() == reflect.String:
		return ofTypes("string", "number", "boolean") // 2019 is a name like any other
	case t.Kind() == reflect.Bool:
		return anyOf(&jsonschema.Schema{Type: "boolean"}, &jsonschema.Schema{Enum: []any{"yes", "no", "on", "off"}})
	case reflect.Zero(t).CanFloat():
		percentage := &jsonschema.Schema{Type: "string", Pattern: `^[\d.]+ *%$`}
		return anyOf(&jsonschema.Schema{Type: "number", Minimum: least, Maximum: most}, percentage)
	}
	return &jsonschema.Schema{Type: "integer", Minimum: least, Maximum: most}
}

func enum(words []string) []any {
	values := make([]any, len(words))
	for i, word := range words {
		values[i] = word
	}
	return values
}
