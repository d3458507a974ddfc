package contractbus

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// That package mirrors encoding/json/v2, which collects unknown fields in the same pass as the known ones.

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func marshal(value any) ([]byte, error) { return json.Marshal(value, json.Deterministic(true)) }

func unmarshal(data []byte, value any) error { return json.Unmarshal(data, value, lenient) }
