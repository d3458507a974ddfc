package transport

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// scriptedNATS speaks just enough of the protocol. What answer returns for a SUB or a PUB is sent back, and the
// connection is closed if that ends in "bye".
func scriptedNATS(t *testing.T, config Config, answer func(words []string) string) Transport {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	serving.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			fmt.Fprint(socket, "INFO {\"max_payload\":1024,\"headers\":true,\"proto\":1}\r\n")
			for lines, isLast := bufio.NewScanner(socket), false; !isLast && lines.Scan(); {
				reply := "PONG\r\n"
				if lines.Text() != "PING" {
					reply, isLast = strings.CutSuffix(answer(strings.Split(lines.Text(), " ")), "bye")
				}
				fmt.Fprint(socket, reply)
			}
			socket.Close()
		}
	})
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	config.Log = quiet
	way := must(Open(t.Context(), listener.Addr().String(), config))
	t.Cleanup(way.Close)
	return way
}

func TestNothingIsSentWhileItsReplyWouldBeWithheld(t *testing.T) {
	way := scriptedNATS(t, Config{InboxPrefix: "_INBOX.mine"}, func(words []string) string {
		switch words[0] {
		case "SUB":
			return fmt.Sprintf("-ERR 'Permissions Violation for Subscription to %q'\r\n", words[1])
		case "PUB":
			t.Error("the write was sent")
		}
		return ""
	})
	if _, err := way.Do(t.Context(), write); KindOf(err) != Denied || !strings.Contains(err.Error(), "inbox prefix") {
		t.Error("got", err)
	}
}

func TestAnyErrorThatEndsAConnectionFailsItsRequestsAndLeadsToAnother(t *testing.T) {
	var published atomic.Int64
	way := scriptedNATS(t, Config{}, func(words []string) string {
		if words[0] != "PUB" {
			return ""
		} else if published.Add(1) == 1 {
			return "-ERR 'Something New'\r\nbye"
		}
		return fmt.Sprintf("MSG %s 1 2\r\nok\r\n", words[2])
	})
	if _, err := way.Do(t.Context(), write); KindOf(err) != Lost {
		t.Fatal("got", err)
	}
	reply, err := way.Do(t.Context(), write)
	for retries := time.Tick(10 * time.Millisecond); KindOf(err) == Unsent; <-retries {
		reply, err = way.Do(t.Context(), write)
	}
	if string(reply) != "ok" || published.Load() != 2 {
		t.Errorf("got %q and %v, after %d requests", reply, err, published.Load())
	}
}

func TestSourcesAreListedInTheGivenDomain(t *testing.T) {
	way := scriptedNATS(t, Config{Domain: "hub"}, func(words []string) string {
		if words[0] != "PUB" {
			return ""
		} else if words[1] != "$JS.hub.API.STREAM.INFO.KV_CONTRACTBUS_LEASES" {
			t.Error("it asked on", words[1])
		}
		return fmt.Sprintf("MSG %s 1 2\r\n{}\r\n", words[2])
	})
	must(way.Sources(t.Context(), "**"))
}
