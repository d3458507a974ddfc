// This program follows a workspace's topic through the watch of docs/protocol.md.
//
//	go run ./watch SUBJECT [INBOX_PREFIX]
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
)

// Change has the fields that all topics share. Add those of your topic.
type Change struct {
	Key, Name, Version string
	Gone               bool
}

type Page struct {
	Cursor, State, Reason string
	Reset                 bool
	Changes               []Change
	Error                 *struct{ Code, Message string }
}

// A replay fills a new map, which replaces the held one at "synced".
func watch(bus *nats.Conn, subject string) {
	cursor, held, incoming := "", map[string]Change{}, map[string]Change{}
	for {
		var page Page
		body, _ := json.Marshal(map[string]string{"cursor": cursor})
		reply, err := bus.Request(subject, body, 7*time.Second)
		if err == nil {
			err = json.Unmarshal(reply.Data, &page)
		}
		if err != nil || page.Error != nil {
			fmt.Println("stale", cmp.Or[any](err, page.Error))
			time.Sleep(time.Second)
			continue
		}
		cursor = page.Cursor
		if page.Reset {
			incoming = map[string]Change{}
		}
		for _, change := range page.Changes {
			incoming[change.Key] = change
			if change.Gone {
				delete(incoming, change.Key)
			}
		}
		if page.State == "synced" {
			held = incoming
		}
		show(page, held)
	}
}

func show(page Page, held map[string]Change) {
	words := []any{page.State, page.Reason}
	for _, change := range held {
		words = append(words, change.Name+"@"+change.Version)
	}
	fmt.Println(words...)
}

func main() {
	flag.Parse()
	inbox := nats.CustomInboxPrefix(cmp.Or(flag.Arg(1), "_INBOX"))
	bus, err := nats.Connect(os.Getenv("CONTRACTBUS_NATS"), inbox, nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	watch(bus, flag.Arg(0))
}
