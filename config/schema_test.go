package config_test

import (
	"bytes"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/maintd/maintd/config"
)

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	text, err := config.Schema(definitions)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, string(text), `"description": "What to copy."`)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("maintd.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("maintd.json")

	aJob := func(keys string) string { return oneServer + "jobs: {a: {task: tidy}, j: {" + keys + "}}" }
	for text, valid := range map[string]bool{
		fleet(t):                            true,
		"x-mine: [1]\nlisten: 9750\nlog:\n": true,
		"notify: {a: {email: {host: h, from: a@b.c, to: d@e.f}}}":                               true,
		aJob("task: copy, databases: 2019, after: [a, {job: a, always: yes}], heartbeat: off"):  true,
		aJob("task: copy, schedule: '@daily', guards: {blocking: 0, log_percent: 90%}"):         true,
		aJob("task: update-stats, options: {sample: 10%, overrides: [{tables: t, maxdop: 1}]}"): true,
		aJob("task: copy, options: , overrides: {databases: a, options: {directory: [a, b]}}"):  true,
		"sever: {}":                                     false,
		"history: 90":                                   false,
		"defaults: {options: {kopy: {}}}":               false,
		aJob("task: kopy"):                              false,
		aJob("task: copy, priority: 11"):                false,
		aJob("task: copy, on_close: wait"):              false,
		aJob("task: copy, options: {files: 65}"):        false,
		aJob("task: update-stats, options: {files: 1}"): false,
		aJob("task: copy, overrides: [{databases: a, options: {verfy: true}}]"): false,
	} {
		var instance any
		if err := yaml.Load([]byte(text), &instance); err != nil {
			t.Fatal(err)
		}
		_, loaded := config.Parse(config.Source{Path: "f", Text: []byte(text)}, definitions)
		if checked := schema.Validate(instance); (checked == nil) != valid || (loaded == nil) != valid {
			t.Errorf("%s\nshould be valid: %v\nschema: %v\nloader: %v", text, valid, checked, loaded)
		}
	}
}
