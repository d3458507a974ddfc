// Requester adopts each outbound event, waits for its contract to be Held, and moves it from Pending to Published to
// Submitted. It needs a bus that runs with --allow-writes.
//
//	go -C examples/go/requester run . WORKSPACE SUBMIT_URL [GROUP]
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"contractbus"
)

const submitTimeout = 10 * time.Second

func main() {
	if flag.Parse(); flag.NArg() < 2 {
		log.Fatal("usage: requester WORKSPACE SUBMIT_URL [GROUP]")
	}
	if err := run(flag.Arg(0), flag.Arg(1), flag.Arg(2)); err != nil {
		log.Fatal(err)
	}
}

func run(workspace, submitURL, group string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	bus, err := contractbus.Connect(ctx, os.Getenv("CONTRACTBUS_NATS"))
	if err != nil {
		return err
	}
	defer bus.Close()

	r := requester{bus.Workspace(workspace).Events(), submitURL}
	options := []contractbus.ObserveOption{contractbus.OnStatus(func(status contractbus.Status) { fmt.Println(status) })}
	if group != "" {
		options = append(options, contractbus.InGroup(group))
	}
	return r.events.Observe(ctx, r.reconcile, options...)
}

type requester struct {
	events    contractbus.Events
	submitURL string
}

func (r requester) reconcile(ctx context.Context, change contractbus.Change[contractbus.EventRecord]) (contractbus.Result, error) {
	if change.Gone || change.Truncated || change.Data.Event.Metadata.DeletionTimestamp != "" {
		return contractbus.Result{}, nil
	}
	wait, err := r.step(ctx, change.Data.Event, change.Data.Contract)
	// The event was changed, deleted or replaced meanwhile, and that change is on its way. Anything else is retried.
	if errors.Is(err, contractbus.ErrConflict) || errors.Is(err, contractbus.ErrNotFound) {
		err = nil
	}
	return contractbus.Result{RequeueAfter: wait}, err
}

// step makes one write, which comes back as a change and brings the next step, here or in another member. Reads lag
// writes, so the event may be outdated. A step names the version that it follows from, and fails if it is.
func (r requester) step(ctx context.Context, event contractbus.ContractEvent, contract *contractbus.ComputeContract) (wait time.Duration, err error) {
	isContract := func(owner contractbus.OwnerReference) bool { return owner.UID == contract.Metadata.UID }
	if contract != nil && !slices.ContainsFunc(event.Metadata.OwnerReferences, isContract) {
		_, err = r.events.SetOwner(ctx, event.Ref(), contract.Ref())
		return 0, err
	}
	if phase := statusOf(event).Phase; event.Spec.Direction == "inbound" || phase == "Submitted" || phase == "Failed" {
		return 0, nil
	}
	if wait = time.Until(nextStepAt(event)); wait > 0 {
		return wait, nil
	}
	record := func(ref contractbus.EventRef, status contractbus.ContractEventStatus) error {
		status.ObservedGeneration = event.Metadata.Generation
		_, err := r.events.SetStatus(ctx, ref, status)
		if err == nil {
			fmt.Printf("%s: %s\n", ref.Name, status.Phase)
		}
		return err
	}
	status := nextStatus(event, contract)
	if err = record(event.RefIfUnchanged(), status); err != nil || !isSubmitting(status) {
		return 0, err
	}
	// Only the one who has recorded an attempt makes it. Its outcome is unconditional, or a new label could undo it.
	return 0, record(event.Ref(), r.submit(ctx, event.Metadata.Name, status))
}

func nextStatus(event contractbus.ContractEvent, contract *contractbus.ComputeContract) contractbus.ContractEventStatus {
	status, phase := statusOf(event), ""
	if contract != nil {
		phase = contract.Status.Phase
	}
	switch isPublished := status.Record.URI != ""; {
	case phase == "Released" || phase == "Failed":
		status.Phase, status.Message = "Failed", "contract "+phase
	case isPublished && contract == nil:
		status.Phase, status.Message = "Failed", "contract gone"
	case isPublished:
		status.Submit = contractbus.SubmitStatus{Attempts: status.Submit.Attempts + 1, LastAttemptAt: now()}
	case phase != "Held":
		status.Phase, status.Message = "Pending", "waiting for the contract to be Held"
	default:
		status.Phase, status.Message, status.Record = "Published", "", publish(event)
	}
	return status
}

// publish stands for writing an AT Protocol record. Its key follows from the event, so a repeat is harmless.
func publish(event contractbus.ContractEvent) contractbus.StrongRef {
	spec, _ := json.Marshal(event.Spec)
	return contractbus.StrongRef{
		URI: fmt.Sprintf("at://did:web:requester.example/%s/%s-%d", event.Spec.NSID, event.Metadata.UID, event.Metadata.Generation),
		CID: fmt.Sprintf("%x", sha256.Sum256(spec)),
	}
}

// submit gives the status with the attempt's outcome. An attempt whose outcome is never recorded, as after a crash, is
// repeated. So the receiver should take each URI once.
func (r requester) submit(ctx context.Context, name string, status contractbus.ContractEventStatus) contractbus.ContractEventStatus {
	code, err := r.post(ctx, map[string]any{"name": name, "record": status.Record})
	status.Submit.LastAttemptAt = now()
	switch {
	case err != nil:
		status.Submit.LastError = err.Error()
	case code < 300:
		status.Phase, status.Submit.SubmittedAt = "Submitted", now()
	case code < 500 && code != http.StatusTooManyRequests:
		status.Phase, status.Submit.LastError = "Failed", fmt.Sprint(code)
	default:
		status.Submit.LastError = fmt.Sprint(code)
	}
	return status
}

func (r requester) post(ctx context.Context, value any) (code int, err error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	body, _ := json.Marshal(value)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.submitURL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}

// isSubmitting reports whether an attempt is recorded, and its outcome is not.
func isSubmitting(status contractbus.ContractEventStatus) bool {
	return status.Phase == "Published" && status.Submit.Attempts > 0 && status.Submit.LastError == ""
}

// nextStepAt follows from the status, so it holds across restarts and members.
func nextStepAt(event contractbus.ContractEvent) time.Time {
	last, _ := time.Parse(time.RFC3339, event.Status.Submit.LastAttemptAt)
	// An attempt under way has the time to end and be recorded, even if the spec has been edited since.
	if isSubmitting(event.Status) {
		return last.Add(submitTimeout + 2*time.Second)
	}
	// 2 s after the first failure, doubling to 60 s.
	if attempts := statusOf(event).Submit.Attempts; attempts > 0 {
		return last.Add(min(time.Minute, time.Second<<min(attempts, 6)))
	}
	return time.Time{}
}

// statusOf is empty after an edit of the spec, which starts the event again from nothing.
func statusOf(event contractbus.ContractEvent) contractbus.ContractEventStatus {
	if event.Status.ObservedGeneration != event.Metadata.Generation {
		return contractbus.ContractEventStatus{}
	}
	return event.Status
}

func now() string { return time.Now().UTC().Format(time.RFC3339Nano) }
