// Starts many client-go informers at once, each on a connection of its own, as so many programs would.
// Usage: informers PLAN.json. It reports on standard error, one JSON object a line.
package main

import (
	"context"
	"encoding/json"
	"log"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

type plan struct {
	URL, CA, Token string
	Resource       schema.GroupVersionResource
	// One informer for each entry.
	Namespaces []string
	// The path to the event's status.message in an object.
	MessagePath []string
	// The message of each event that an informer must hold once synced, by namespace and name.
	Messages map[string]map[string]string
	// The message that one event of each namespace gets afterwards.
	Changed string
}

// An informer keeps only this much, or the one heap of all of them would be what is measured.
type held struct {
	metav1.ObjectMeta
	message string
}

// Lists and watches that failed. Each makes its informer wait before it tries again.
var failures atomic.Int64

func newInformer(p plan, namespace string, onChange func()) cache.SharedInformer {
	// Clients with a dialer of their own share no connection.
	client := dynamic.NewForConfigOrDie(&rest.Config{
		Host: p.URL, BearerToken: p.Token, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(p.CA)},
		Dial: (&net.Dialer{}).DialContext,
	}).Resource(p.Resource).Namespace(namespace)
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return client.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, 0)
	check(informer.SetTransform(func(object any) (any, error) {
		whole, isWhole := object.(*unstructured.Unstructured)
		if !isWhole {
			return object, nil
		}
		message, _, err := unstructured.NestedString(whole.Object, p.MessagePath...)
		meta := metav1.ObjectMeta{Namespace: whole.GetNamespace(), Name: whole.GetName(), ResourceVersion: whole.GetResourceVersion()}
		return &held{meta, message}, err
	}))
	check(informer.SetWatchErrorHandler(func(*cache.Reflector, error) { failures.Add(1) }))
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		if object.(*held).message == p.Changed {
			onChange()
		}
	}})
	check(err)
	return informer
}

func checkHolding(objects []any, namespace string, messages map[string]string) {
	if len(objects) != len(messages) {
		log.Fatalf("an informer of %s holds %d events, not %d", namespace, len(objects), len(messages))
	}
	for _, object := range objects {
		event := object.(*held)
		if message, isKnown := messages[event.Name]; !isKnown || event.Namespace != namespace || event.message != message {
			log.Fatalf("an informer of %s holds %s/%s with the message %q", namespace, event.Namespace, event.Name, event.message)
		}
	}
}

func main() {
	// kube-apiserver streams a list only on a recent etcd. Both servers must get the same requests: a list, then a watch.
	check(os.Setenv("KUBE_FEATURE_WatchListClient", "false"))
	klog.SetLogger(logr.Discard())
	text, err := os.ReadFile(os.Args[1])
	check(err)
	var p plan
	check(json.Unmarshal(text, &p))

	var changed sync.WaitGroup
	changed.Add(len(p.Namespaces))
	informers := make([]cache.SharedInformer, len(p.Namespaces))
	for i, namespace := range p.Namespaces {
		informers[i] = newInformer(p, namespace, sync.OnceFunc(changed.Done))
	}

	startedAt, cpuBefore := time.Now(), cpuSeconds()
	for _, informer := range informers {
		go informer.RunWithContext(context.Background())
	}
	for _, informer := range informers {
		<-informer.HasSyncedChecker().Done()
	}
	synced := map[string]any{
		"step": "synced", "seconds": time.Since(startedAt).Seconds(), "cpuSeconds": cpuSeconds() - cpuBefore, "failures": failures.Load(),
	}
	for i, namespace := range p.Namespaces {
		checkHolding(informers[i].GetStore().List(), namespace, p.Messages[namespace])
	}

	report := json.NewEncoder(os.Stderr)
	check(report.Encode(synced))
	changed.Wait()
	check(report.Encode(map[string]any{"step": "changed"}))
	select {}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
