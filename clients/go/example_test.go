package contractbus_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"contractbus"
)

func ExampleTopic_Observe() {
	bus := connect()
	defer bus.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	err := bus.Workspace("eu-1/team-a").Events().Observe(ctx,
		func(_ context.Context, change contractbus.Change[contractbus.EventRecord]) (contractbus.Result, error) {
			if change.Gone || change.Data.Contract == nil {
				return contractbus.Result{}, nil // It comes again when its contract is made.
			}
			if change.Truncated {
				return contractbus.Result{}, contractbus.Terminal(errors.New("too large to handle"))
			}
			fmt.Println(change.Name, "has a contract that is", change.Data.Contract.Status.Phase)
			return contractbus.Result{RequeueAfter: time.Minute}, nil
		},
		contractbus.OfContract("render-07"), contractbus.WithConcurrency(4), contractbus.OnReady(stop))
	fmt.Println(err)
	// Output:
	// guest-key has a contract that is Held
	// <nil>
}

func ExampleTopic_Watch() {
	bus := connect()
	defer bus.Close()

	for item, err := range bus.Workspace("eu-1/team-a").Events().Watch(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		if item.Change != nil {
			fmt.Println(item.Change.Name, item.Change.Data.Event.Spec.Tag)
		} else if fmt.Println(item.Status); item.Status.Synced {
			break
		}
	}
	// Output:
	// guest-key ssh
	// synced
}

func ExampleDeclared() {
	bus := connect()
	defer bus.Close()

	// These could be corev1.Pod and corev1.Node.
	type pod struct{ Spec struct{ NodeName string } }
	type joins struct {
		Node *struct{ Metadata contractbus.ObjectMeta }
	}
	pods, err := contractbus.Declared[pod, joins](bus.Workspace("eu-1/shop"), "pods").List(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range pods {
		fmt.Println(p.Name, p.Data.Object.Spec.NodeName, p.Data.Joined.Node.Metadata.Labels["zone"])
	}
	// Output: web node-a west
}

func ExampleEvents_Create() {
	bus := connect()
	defer bus.Close()

	event, err := bus.Workspace("eu-1/team-a").Events().Create(context.Background(), contractbus.NewEvent{
		Name: "guest-key",
		Spec: contractbus.ContractEventSpec{ContractRef: contractbus.LocalRef{Name: "render-07"}, Tag: "web"},
	})
	if failed, ok := errors.AsType[*contractbus.CommandError](err); ok && failed.Event != nil {
		event = failed.Event
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println(errors.Is(err, contractbus.ErrAlreadyExists), event.Spec.Tag)
	// Output: true ssh
}

// gateway stands in for a bus in the examples.
var gateway *httptest.Server

func connect() *contractbus.Client {
	bus, err := contractbus.Connect(context.Background(), gateway.URL)
	if err != nil {
		log.Fatal(err)
	}
	return bus
}

func serveExamples(w http.ResponseWriter, r *http.Request) {
	const page = "{\"cursor\":\"1\",\"reset\":true,\"state\":\"synced\",\"changes\":[\n%s\n]}"
	switch body, _ := io.ReadAll(r.Body); {
	case strings.Contains(string(body), "cursor"):
		<-r.Context().Done()
	case strings.HasSuffix(r.URL.Path, "/events"):
		fmt.Fprintf(w, page, `{"key":"k","name":"guest-key","event":{"spec":{"tag":"ssh"}},"contract":{"status":{"phase":"Held"}}}`)
	case strings.HasSuffix(r.URL.Path, "/pods"):
		fmt.Fprintf(w, page, `{"key":"k","name":"web","object":{"spec":{"nodeName":"node-a"}},"joined":{"node":{"metadata":{"labels":{"zone":"west"}}}}}`)
	case strings.HasSuffix(r.URL.Path, "/create"):
		http.Error(w, `{"error":{"code":"already-exists","message":"taken","event":{"spec":{"tag":"ssh"}}}}`, http.StatusConflict)
	}
}

func TestMain(m *testing.M) {
	gateway = httptest.NewServer(http.HandlerFunc(serveExamples))
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}
