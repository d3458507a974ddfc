// Replay times the replay of a workspace's events, for the benchmark.
//
//	replay SERVER WORKSPACE
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"contractbus"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: replay SERVER WORKSPACE")
	}
	ctx := context.Background()
	bus, err := contractbus.Connect(ctx, os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	began, records := time.Now(), 0
	for item, err := range bus.Workspace(os.Args[2]).Events().Watch(ctx) {
		if err != nil {
			log.Fatal(err)
		} else if item.Change != nil {
			records++
		} else if item.Status.Synced {
			fmt.Printf("{\"records\": %d, \"seconds\": %f}\n", records, time.Since(began).Seconds())
			return
		}
	}
}
