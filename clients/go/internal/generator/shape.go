package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

const (
	// extraProperty stands for an object's unknown fields. It sorts last.
	extraProperty = "~"
	// noComment keeps go-jsonschema from making up a comment.
	noComment = "-"
)

// schema has the keywords that decide a Go type.
type schema struct {
	Type        any                `json:"type,omitempty"`
	Description string             `json:"description,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Additional  json.RawMessage    `json:"additionalProperties,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	OneOf       []*schema          `json:"oneOf,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Go          *goHints           `json:"goJSONSchema,omitempty"`

	nullable bool
}

type goHints struct {
	Identifier string `json:"identifier,omitempty"`
	Type       string `json:"type,omitempty"`
	Pointer    bool   `json:"pointer"`
}

// definitions holds a schema for each Go struct. The bus's schemas name nothing and have unions, which Go lacks. So
// each union becomes one object with the fields of all its forms, and each object gets a name from the table.
type definitions map[string]*schema

func (d definitions) addRecord(topic string, message *schema) error {
	record := flatten(message.Properties["data"])
	for _, name := range changeFields {
		delete(record.Properties, name)
	}
	_, err := d.define(topic, record)
	return err
}

// flatten resolves the union at the top of a schema, if there is one.
func flatten(s *schema) *schema {
	if types, ok := s.Type.([]any); ok {
		s.Type, s.nullable = types[0], slices.Contains(types, "null")
	}
	var merged *schema
	nullable := s.nullable
	for _, form := range slices.Concat(s.AnyOf, s.OneOf) {
		if form.Type == "null" {
			nullable = true
		} else {
			merged = merge(merged, form)
		}
	}
	merged = cmp.Or(merged, s)
	merged.nullable = merged.nullable || nullable
	return merged
}

// merge gives an object with the fields of both. It requires those that both require.
func merge(a, b *schema) *schema {
	if a == nil {
		return flatten(b)
	}
	a, b = flatten(a), flatten(b)
	for name, property := range b.Properties {
		a.Properties[name] = merge(a.Properties[name], property)
	}
	a.Required = slices.DeleteFunc(a.Required, func(name string) bool { return !slices.Contains(b.Required, name) })
	if a.Additional == nil {
		a.Additional = b.Additional
	}
	return a
}

// define returns what stands for a schema at a place, such as "ContractEvent.spec".
func (d definitions) define(place string, s *schema) (*schema, error) {
	s = flatten(s)
	use := &schema{Type: s.Type, Description: cmp.Or(s.Description, noComment), Go: &goHints{Pointer: s.nullable}, nullable: s.nullable}
	switch {
	case s.Items != nil:
		items, err := d.define(place, s.Items)
		use.Items = items
		return use, err
	case s.Properties != nil:
		named := cmp.Or(structs[place], structs[anywhere(place)])
		if named.name == "" {
			return nil, fmt.Errorf("the object at %s needs a name in names.go", place)
		}
		use.Type, use.Ref = nil, "#/$defs/"+named.name
		return use, d.defineStruct(named, s)
	case s.Type == "object":
		use.Go.Type = "map[string]any"
		if string(s.Additional) != "{}" {
			var values schema
			if err := json.Unmarshal(s.Additional, &values); err != nil || values.Type != "string" {
				return nil, fmt.Errorf("the map at %s has values that are neither strings nor free", place)
			}
			use.Go.Type = "map[string]string"
		}
	case s.Type == nil:
		use.Go.Type = "any"
	case s.Type == "integer" || slices.Contains(integers, anywhere(place)):
		use.Go.Type = "int64"
	}
	return use, nil
}

func (d definitions) defineStruct(named goStruct, s *schema) error {
	object := &schema{Type: "object", Description: named.name + " " + named.doc, Properties: map[string]*schema{}}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		place := named.name + "." + name
		property, err := d.define(place, s.Properties[name])
		if err != nil {
			return err
		}
		isNumberOrFlag := slices.Contains([]any{"integer", "number", "boolean"}, property.Type)
		if slices.Contains(s.Required, name) || property.nullable {
			object.Required = append(object.Required, name)
		} else if isNumberOrFlag && !slices.Contains(zeroIsAbsent, anywhere(place)) {
			property.Go.Pointer = true
		}
		object.Properties[name] = property
	}
	if s.Additional != nil {
		object.Required = append(object.Required, extraProperty)
		object.Properties[extraProperty] = &schema{
			Description: "Extra holds the fields that have no Go field. They are written back too.",
			Go:          &goHints{Identifier: "Extra", Type: "map[string]any"},
		}
	}
	if before, ok := d[named.name]; ok {
		if !slices.Equal(slices.Sorted(maps.Keys(before.Properties)), slices.Sorted(maps.Keys(object.Properties))) {
			return fmt.Errorf("objects with different fields are named %s in names.go", named.name)
		}
		return nil
	}
	d[named.name] = object
	return nil
}
