package ctrlsource_test

import (
	"context"
	"log"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"contractbus"
	"contractbus/ctrlsource"
)

// With a manager, give the source to the builder's WatchesRawSource instead.
func Example() {
	ctx := context.Background()
	bus, err := contractbus.Connect(ctx, os.Getenv("CONTRACTBUS_NATS"))
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close()

	events := ctrlsource.New(bus.Workspaces("eu-1/*").Events(), contractbus.MatchingFields("contract.status.phase=Held"))
	c, err := controller.NewUnmanaged("events", controller.Options{
		Reconciler: reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			for _, record := range events.Records(request) {
				log.Println(request, "belongs to", record.Data.Contract.Spec.VMName)
			}
			return reconcile.Result{}, nil
		}),
	})
	if err == nil {
		err = c.Watch(events)
	}
	if err == nil {
		err = c.Start(ctx)
	}
	log.Println(err)
}
