// A minimal bridge in Go: controller-runtime with typed objects and a field index, and nats.go's
// asynchronous publishing. Usage: peer KUBECONFIG NATS_URL
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const contractIndex = "spec.contractRef.name"

var version = schema.GroupVersion{Group: "socialweb.computer", Version: "v1alpha1"}

type data struct {
	Workspace    string           `json:"workspace"`
	Name         string           `json:"name"`
	UID          string           `json:"uid"`
	Gone         bool             `json:"gone"`
	ContractName string           `json:"contractName,omitempty"`
	Event        *ContractEvent   `json:"event,omitempty"`
	Contract     *ComputeContract `json:"contract"`
}

type cloudEvent struct {
	SpecVersion string    `json:"specversion"`
	Type        string    `json:"type"`
	ID          string    `json:"id"`
	Time        time.Time `json:"time"`
	Source      string    `json:"source"`
	Data        data      `json:"data"`
}

type bridge struct {
	client.Client
	js      jetstream.JetStream
	cluster string
}

func (b *bridge) reconcileEvent(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var event ContractEvent
	if err := b.Get(ctx, req.NamespacedName, &event); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	event.SetGroupVersionKind(version.WithKind("ContractEvent"))
	name := event.Spec.ContractRef.Name
	contract, err := b.contract(ctx, client.ObjectKey{Namespace: req.Namespace, Name: name})
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, b.publish("events", name+"."+req.Name, &event, data{ContractName: name, Event: &event, Contract: contract})
}

func (b *bridge) reconcileContract(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	contract, err := b.contract(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, b.publish("contracts", req.Name, contract, data{Contract: contract})
}

func (b *bridge) contract(ctx context.Context, key client.ObjectKey) (*ComputeContract, error) {
	var contract ComputeContract
	if err := b.Get(ctx, key, &contract); err != nil {
		return nil, err
	}
	contract.SetGroupVersionKind(version.WithKind("ComputeContract"))
	contract.ResourceVersion, contract.Annotations = "", nil
	return &contract, nil
}

func (b *bridge) eventsOf(ctx context.Context, contract client.Object) []ctrl.Request {
	var events ContractEventList
	check(b.List(ctx, &events, client.InNamespace(contract.GetNamespace()), client.MatchingFields{contractIndex: contract.GetName()}))
	requests := make([]ctrl.Request, len(events.Items))
	for i := range events.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&events.Items[i])
	}
	return requests
}

func (b *bridge) publish(topic, rest string, object client.Object, d data) error {
	d.Workspace, d.Name, d.UID = b.cluster+"/"+object.GetNamespace(), object.GetName(), string(object.GetUID())
	body, err := json.Marshal(cloudEvent{"1.0", "contractbus." + topic + ".changed.v1", nuid.Next(), time.Now(), "/go-peer", d})
	if err != nil {
		return err
	}
	_, err = b.js.PublishAsync("contractbus.state."+d.Workspace+"."+topic+"."+rest, body, jetstream.WithStallWait(5*time.Second))
	return err
}

func main() {
	ctx := ctrl.SetupSignalHandler()
	ctrl.SetLogger(logr.Discard())
	kubeconfig := must(clientcmd.LoadFromFile(os.Args[1]))
	restConfig := must(clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig())
	restConfig.QPS = -1

	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(version, &ContractEvent{}, &ContractEventList{}, &ComputeContract{}, &ComputeContractList{})
	metav1.AddToGroupVersion(scheme, version)

	manager := must(ctrl.NewManager(restConfig, ctrl.Options{
		Scheme:     scheme,
		Metrics:    metrics.Options{BindAddress: "0"},
		Cache:      cache.Options{DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true)},
		Controller: config.Controller{MaxConcurrentReconciles: 4},
	}))
	// A write that fails ends the process, and the next one publishes everything again.
	failed := jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { check(err) })
	b := &bridge{manager.GetClient(), must(jetstream.New(must(nats.Connect(os.Args[2])), failed)), kubeconfig.CurrentContext}

	check(manager.GetFieldIndexer().IndexField(ctx, &ContractEvent{}, contractIndex, func(event client.Object) []string {
		return []string{event.(*ContractEvent).Spec.ContractRef.Name}
	}))
	check(ctrl.NewControllerManagedBy(manager).For(&ContractEvent{}).
		Watches(&ComputeContract{}, handler.EnqueueRequestsFromMapFunc(b.eventsOf)).
		Complete(reconcile.Func(b.reconcileEvent)))
	check(ctrl.NewControllerManagedBy(manager).For(&ComputeContract{}).Complete(reconcile.Func(b.reconcileContract)))
	check(manager.Start(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
