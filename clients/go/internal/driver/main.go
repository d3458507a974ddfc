// Driver makes the calls of the conformance suite, which test/conformance/README.md describes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"contractbus"
)

type object = map[string]any

type call struct {
	ID      int
	Call    string
	Options struct {
		Servers                                                        []string
		Bus, Token, User, Password, Creds, NKey, InboxPrefix, GroupKey string
		TLS                                                            struct{ CAFile, CertFile, KeyFile string }
		TLSFirst                                                       bool
	}

	Workspace, Workspaces, Topic, Name, Labels, Fields, Shard string
	Contract                                                  *string
	Group, Member, Outcome, Verb                              string
	Concurrency                                               *int
	TimeoutMs, MemberTimeoutMs, AfterMs, Attempt, Of          int64
	Body                                                      json.RawMessage
}

type driver struct {
	client atomic.Pointer[contractbus.Client]
	// cancels has a context.CancelFunc for each call under way, and attempts a chan call for each attempt.
	cancels, attempts sync.Map
	lastAttempt       atomic.Int64
	output            sync.Mutex
}

func main() {
	var d driver
	var calls sync.WaitGroup
	running, stop := context.WithCancel(context.Background())
	for input := json.NewDecoder(os.Stdin); ; {
		var c call
		if err := input.Decode(&c); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		ctx, cancel := context.WithCancel(running)
		d.cancels.Store(int64(c.ID), cancel)
		calls.Go(func() {
			defer d.cancels.Delete(int64(c.ID))
			defer cancel()
			if result, err := d.run(ctx, c); err != nil {
				d.print(c, object{"error": describe(err)})
			} else {
				d.print(c, object{"result": result})
			}
		})
	}
	stop()
	calls.Wait()
}

func (d *driver) print(c call, line object) {
	d.output.Lock()
	defer d.output.Unlock()
	line["id"] = c.ID
	if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
		log.Fatal(err)
	}
}

func (d *driver) run(ctx context.Context, c call) (any, error) {
	switch c.Call {
	case "connect":
		return nil, d.connect(ctx, c)
	case "close":
		return nil, d.client.Load().Close()
	case "cancel":
		if cancel, ok := d.cancels.Load(c.Of); ok {
			cancel.(context.CancelFunc)()
		}
		return nil, nil
	case "finish":
		if finish, ok := d.attempts.LoadAndDelete(c.Attempt); ok {
			finish.(chan call) <- c
		}
		return nil, nil
	case "write":
		return write(ctx, d.client.Load().Workspace(c.Workspace).Events(), c)
	}
	return d.read(ctx, c)
}

func (d *driver) connect(ctx context.Context, c call) error {
	o := c.Options
	options := []contractbus.Option{
		contractbus.WithLogger(slog.New(slog.DiscardHandler)),
		contractbus.WithBus(o.Bus), contractbus.WithInboxPrefix(o.InboxPrefix), contractbus.WithGroupKey(o.GroupKey),
		contractbus.WithToken(o.Token), contractbus.WithUser(o.User, o.Password),
		contractbus.WithCredentials(o.Creds), contractbus.WithNKey(o.NKey),
		contractbus.WithRootCAs(o.TLS.CAFile), contractbus.WithClientCertificate(o.TLS.CertFile, o.TLS.KeyFile),
	}
	if o.TLSFirst {
		options = append(options, contractbus.WithTLSFirst())
	}
	client, err := contractbus.Connect(ctx, strings.Join(o.Servers, ","), options...)
	if err == nil {
		d.client.Store(client)
	}
	return err
}

func write(ctx context.Context, events contractbus.Events, c call) (*contractbus.ContractEvent, error) {
	var (
		created contractbus.NewEvent
		applied contractbus.AppliedEvent
		ref     contractbus.EventRef
		owner   struct{ Contract contractbus.ContractRef }
	)
	for _, part := range []any{&created, &applied, &ref, &owner} {
		if err := json.Unmarshal(c.Body, part); err != nil {
			return nil, err
		}
	}
	switch c.Verb {
	case "create":
		return events.Create(ctx, created)
	case "apply":
		return events.Apply(ctx, applied)
	case "set-status":
		return events.SetStatus(ctx, ref, created.Status)
	case "set-owner":
		return events.SetOwner(ctx, ref, owner.Contract)
	case "delete":
		return nil, events.Delete(ctx, ref)
	}
	return nil, fmt.Errorf("unknown verb %q", c.Verb)
}

func describe(err error) object {
	described := object{"message": err.Error()}
	if stale, ok := errors.AsType[*contractbus.StaleError](err); ok {
		described["kind"], described["reason"] = "stale", stale.Status.Reason
	} else if failed, ok := errors.AsType[*contractbus.CommandError](err); ok {
		described["kind"], described["code"], described["event"] = "command", failed.Code, failed.Event
	}
	for kind, target := range map[string]error{"usage": contractbus.ErrUsage, "connection": contractbus.ErrConnection, "closed": contractbus.ErrClosed} {
		if errors.Is(err, target) {
			described["kind"] = kind
		}
	}
	return withoutZeros(described)
}

func withoutZeros(o object) object {
	maps.DeleteFunc(o, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	return o
}
