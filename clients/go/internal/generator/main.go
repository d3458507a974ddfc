// Generator prints the record types of package contractbus, from the bus's JSON Schemas. It is a module of its own so
// that the client's users need none of its dependencies.
//
//	generator SCHEMA_FOLDER
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/format"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/atombender/go-jsonschema/pkg/generator"
	"github.com/atombender/go-jsonschema/pkg/schemas"
)

// methods lets encoding/json keep a type's unknown fields too.
const methods = `
// MarshalJSON writes the known fields and those in Extra.
func (v %[1]s) MarshalJSON() ([]byte, error) {
	type plain %[1]s
	return marshal(plain(v))
}

// UnmarshalJSON keeps unknown fields in Extra.
func (v *%[1]s) UnmarshalJSON(data []byte) error {
	type plain %[1]s
	return unmarshal(data, (*plain)(v))
}
`

var emptyComment = regexp.MustCompile(`\n+\t// ` + noComment + `\n`)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generator SCHEMA_FOLDER")
	}
	source, err := generate(os.Args[1])
	if err == nil {
		_, err = os.Stdout.Write(source)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate(folder string) ([]byte, error) {
	types := definitions{}
	for _, topic := range []string{"events", "contracts", "workers", "engines", "cache"} {
		text, err := os.ReadFile(filepath.Join(folder, topic+".json"))
		if err != nil {
			return nil, err
		}
		var message schema
		if err := json.Unmarshal(text, &message); err != nil {
			return nil, fmt.Errorf("%s: %w", topic, err)
		}
		if err := types.addRecord(topic, &message); err != nil {
			return nil, err
		}
	}
	source, err := structsOf(types)
	if err != nil {
		return nil, err
	}
	source = emptyComment.ReplaceAll(source, []byte("\n"))
	source = bytes.ReplaceAll(source, []byte(`json:"`+extraProperty+`"`), []byte(`json:",embed"`))
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if types[name].Properties[extraProperty] != nil {
			source = fmt.Appendf(source, methods, name)
		}
	}
	return format.Source(source)
}

func structsOf(types definitions) ([]byte, error) {
	text, err := json.Marshal(map[string]any{"title": "records", "$defs": types})
	if err != nil {
		return nil, err
	}
	document, err := schemas.FromJSONReader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	structs, err := generator.New(generator.Config{
		DefaultPackageName:        "contractbus",
		DefaultOutputName:         "-",
		Tags:                      []string{"json"},
		Capitalizations:           []string{"API", "CID", "CPUs", "DID", "DIDs", "HTTP", "ID", "IP", "NSID", "RPC", "SSH", "TTL", "UID", "URI", "VM", "ZMQ"},
		OnlyModels:                true,
		DisableOmitEmpty:          true,
		DisableCustomTypesForMaps: true,
		Warner:                    func(warning string) { log.Fatal(warning) },
	})
	if err != nil {
		return nil, err
	}
	if err := structs.AddFile("records.json", document); err != nil {
		return nil, err
	}
	sources, err := structs.Sources()
	return sources["-"], err
}
