// This program follows a workspace's events with nats.go, by the steps of docs/stream.md.
//
//	go run . WORKSPACE [EVENT]
//
// It prints a JSON line for each change and status. Given EVENT, it creates that event once it is synced.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"
)

func main() {
	flag.Parse()
	workspace, event := flag.Arg(0), flag.Arg(1)
	if workspace == "" {
		log.Fatal("usage: go run . WORKSPACE [EVENT]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	conn, err := nats.Connect(
		cmp.Or(os.Getenv("CONTRACTBUS_NATS"), nats.DefaultURL),
		nats.UserInfo(os.Getenv("CONTRACTBUS_USER"), os.Getenv("CONTRACTBUS_PASSWORD")),
		nats.CustomInboxPrefix(cmp.Or(os.Getenv("CONTRACTBUS_INBOX_PREFIX"), "_INBOX")),
		nats.MaxReconnects(-1),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	out := json.NewEncoder(os.Stdout)
	events := NewEvents(conn, workspace)
	events.Watch(ctx, func(item Item) {
		out.Encode(item)
		if event == "" || item.Type != "synced" {
			return
		}
		spec := map[string]string{"nsid": "com.example.hello"}
		reply, err := events.Command(ctx, "create", map[string]any{"name": event, "spec": spec})
		if err != nil {
			log.Fatal(err)
		}
		out.Encode(map[string]any{"type": "reply", "reply": reply})
		event = ""
	})
}
