// A client-go informer on one resource. It prints a line of JSON for each request and for each call of its handlers.
//
//	go-informer SERVER RESOURCE NAMESPACE LABEL-SELECTOR
package main

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

var output sync.Mutex

func report(kind string, object any) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{"type": kind, "object": object}); err != nil {
		panic(err)
	}
}

type reporting struct{ next http.RoundTripper }

func (r reporting) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil {
		report("REQUEST", map[string]any{"query": request.URL.RawQuery, "status": response.StatusCode})
	}
	return response, err
}

func main() {
	server, resource, namespace, selector := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	config := &rest.Config{Host: server}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return reporting{next} })
	records := dynamic.NewForConfigOrDie(config).
		Resource(schema.GroupVersionResource{Group: "contractbus", Version: "v1", Resource: resource}).
		Namespace(namespace)

	// This is what dynamicinformer makes. That package imports every typed client, which takes minutes to compile.
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return records.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return records.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, 0, cache.Indexers{})

	handlers, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { report("ADDED", object) },
		UpdateFunc: func(before, after any) {
			// Controllers skip an update that keeps its version.
			if before.(metav1.Object).GetResourceVersion() != after.(metav1.Object).GetResourceVersion() {
				report("MODIFIED", after)
			}
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			report("DELETED", object)
		},
	})
	if err != nil {
		panic(err)
	}
	go func() {
		cache.WaitForCacheSync(nil, handlers.HasSynced)
		report("SYNCED", nil)
	}()
	informer.RunWithContext(context.Background())
}
