// Controller is a real controller for test/languages. It reconciles each event of a workspace, and each contract that
// those events name, and prints a line of JSON each time.
//
//	controller SERVER WORKSPACE LABEL_SELECTOR
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"contractbus"
	"contractbus/ctrlsource"
)

var _ source.SyncingSource = (*ctrlsource.Source[contractbus.EventRecord, reconcile.Request])(nil)

func main() {
	if err := run(os.Args[1], os.Args[2], contractbus.MatchingLabels(os.Args[3])); err != nil {
		log.Fatal(err)
	}
}

func run(server, workspace string, filter contractbus.Filter) error {
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	bus, err := contractbus.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer bus.Close()

	events := bus.Workspace(workspace).Events().Topic
	byName := ctrlsource.New(events, filter)
	byContract := ctrlsource.NewMapped(events, func(_ context.Context, change contractbus.Change[contractbus.EventRecord]) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: "contracts", Name: change.Data.ContractName}}}
	}, filter)
	c, err := controller.NewUnmanaged("events", controller.Options{
		Reconciler: reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			phases := map[string]string{}
			for _, record := range append(byName.Records(request), byContract.Records(request)...) {
				if phases[record.Name] = "none"; record.Data.Contract != nil {
					phases[record.Name] = record.Data.Contract.Status.Phase
				}
			}
			return reconcile.Result{}, json.NewEncoder(os.Stdout).Encode(map[string]any{"request": request.String(), "phases": phases})
		}),
	})
	if err != nil {
		return err
	}
	for _, s := range []source.Source{byName, byContract} {
		if err := c.Watch(s); err != nil {
			return err
		}
	}
	return c.Start(ctx)
}
