package contractbus

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

// manualExamples gives the data of each whole record that the manual shows, by topic.
func manualExamples(t testing.TB) map[string][][]byte {
	page, err := os.ReadFile("../../docs/stream.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := map[string][][]byte{}
	for _, block := range regexp.MustCompile("(?s)```json\n(.*?)```").FindAllSubmatch(page, -1) {
		var message struct {
			Type string
			Data json.RawMessage
		}
		if json.Unmarshal(block[1], &message) == nil && strings.HasSuffix(message.Type, ".changed.v1") {
			topic := strings.Split(message.Type, ".")[1]
			examples[topic] = append(examples[topic], message.Data)
		}
	}
	return examples
}

func keepsEveryField[T any](t *testing.T, topic Topic[T]) {
	examples := manualExamples(t)[topic.name]
	if len(examples) == 0 {
		t.Error("the manual has no example of", topic.name)
	}
	for _, example := range examples {
		entry, err := topic.decode(example)
		equal(t, []error{err, entry.Err}, []error{nil, nil})
		again, err := json.Marshal(topic.take(&entry).Data)
		equal(t, err, nil)
		// An empty object is the same Go value as none.
		example = regexp.MustCompile(`"spec": \{\},`).ReplaceAll(example, nil)
		var got, want map[string]any
		equal(t, []error{json.Unmarshal(again, &got), json.Unmarshal(example, &want)}, []error{nil, nil})
		for _, field := range []string{"workspace", "name", "uid", "gone", "truncated"} {
			delete(want, field)
		}
		equal(t, got, want)
	}
}

func TestTheRecordTypesKeepEveryFieldOfTheManualsExamples(t *testing.T) {
	var ws Workspace
	keepsEveryField(t, ws.Events().Topic)
	keepsEveryField(t, ws.Contracts())
	keepsEveryField(t, ws.Workers())
	keepsEveryField(t, ws.Engines())
	keepsEveryField(t, ws.Cache())
}

func BenchmarkDecodeEvent(b *testing.B) {
	events, example := Workspace{}.Events(), manualExamples(b)["events"][0]
	b.SetBytes(int64(len(example)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := events.decode(example); err != nil {
			b.Fatal(err)
		}
	}
}
