package contractbus

import "context"

// Events reads and writes the ContractEvents of one workspace. Writing needs a bus that runs with --allow-writes.
//
// A write that fails gives a [CommandError]. One that may have been applied is never sent again. While a new leader
// takes over, a write waits for it. Each gives the event as written; the change that it causes arrives afterwards.
type Events struct{ Topic[EventRecord] }

// EventRef names the event of a write.
type EventRef struct {
	Name string `json:"name"`
	// UID, if set, keeps the write from landing on a later event of the same name.
	UID string `json:"uid,omitzero"`
	// IfVersion, if set, makes the write fail with [ErrConflict] unless that is the event's ResourceVersion.
	// [Events.SetOwner] takes none.
	IfVersion string `json:"ifVersion,omitzero"`

	needsVersion bool
}

func (r EventRef) check() error {
	if r.needsVersion && r.IfVersion == "" {
		return usage("the event %q has no ResourceVersion to make a write depend on: it may be truncated", r.Name)
	}
	return nil
}

// Ref names this event, whatever has become of it since.
func (v ContractEvent) Ref() EventRef { return EventRef{Name: v.Metadata.Name, UID: v.Metadata.UID} }

// RefIfUnchanged names this very state of the event. A truncated event has no version, so a write with its ref fails
// with [ErrUsage].
func (v ContractEvent) RefIfUnchanged() EventRef {
	return EventRef{Name: v.Metadata.Name, UID: v.Metadata.UID, IfVersion: v.Metadata.ResourceVersion, needsVersion: true}
}

// ContractRef names a contract as an event's owner.
type ContractRef struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Ref names this contract.
func (v ComputeContract) Ref() ContractRef {
	return ContractRef{Name: v.Metadata.Name, UID: v.Metadata.UID}
}

// NewEvent is what [Events.Create] takes.
type NewEvent struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitzero"`
	Annotations map[string]string `json:"annotations,omitzero"`
	// Owner, if set, has the event deleted with that contract.
	Owner ContractRef       `json:"owner,omitzero"`
	Spec  ContractEventSpec `json:"spec"`
	// Status, if set, is the one with which subscribers first see the event.
	Status ContractEventStatus `json:"status,omitzero"`
}

// AppliedEvent is what [Events.Apply] takes.
type AppliedEvent struct {
	Name string `json:"name"`
	// Labels and Annotations replace those that the bus has set, for any worker. Those of others stay.
	Labels      map[string]string `json:"labels,omitzero"`
	Annotations map[string]string `json:"annotations,omitzero"`
	// Owner, if set, is added to the owners.
	Owner ContractRef       `json:"owner,omitzero"`
	Spec  ContractEventSpec `json:"spec"`
	// IfVersion, if set, makes the write fail with [ErrConflict] unless the event exists and has that ResourceVersion.
	IfVersion string `json:"ifVersion,omitzero"`
}

// Create makes an event. If the name is taken it fails with [ErrAlreadyExists], and the [CommandError] has that event.
func (e Events) Create(ctx context.Context, event NewEvent) (*ContractEvent, error) {
	return e.write(ctx, "create", event)
}

// Apply makes an event, or replaces its spec. Its status stays.
func (e Events) Apply(ctx context.Context, event AppliedEvent) (*ContractEvent, error) {
	return e.write(ctx, "apply", event)
}

// SetStatus replaces an event's whole status.
func (e Events) SetStatus(ctx context.Context, event EventRef, status ContractEventStatus) (*ContractEvent, error) {
	return e.write(ctx, "set-status", struct {
		EventRef
		Status ContractEventStatus `json:"status"`
	}{event, status})
}

// SetOwner adds a contract to an event's owners, so that the event is deleted with it.
func (e Events) SetOwner(ctx context.Context, event EventRef, owner ContractRef) (*ContractEvent, error) {
	return e.write(ctx, "set-owner", struct {
		EventRef
		Contract ContractRef `json:"contract"`
	}{event, owner})
}

// Delete deletes an event. It succeeds if there is none, or if the name now has another UID.
func (e Events) Delete(ctx context.Context, event EventRef) error {
	_, err := e.write(ctx, "delete", event)
	return err
}
