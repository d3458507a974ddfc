// Package contractbus reads and writes a contractbus, over NATS or through its gateway.
//
// [Connect] gives a [Client]. A [Workspace] has a [Topic] for each kind of record, and so does a glob of [Workspaces].
// [Declared] gives a declared topic, in types of your choice.
//
// # Reading
//
// The bus gives each record's latest state, never a history: a slow reader skips states, and misses no deletion.
// Each call below is a subscription of its own, with its own replay, and takes any [Filter].
//
//   - [Topic.Observe] runs a function for each record, with retries. With [InGroup], processes share the records.
//   - [Topic.Watch] is an iterator of changes and statuses.
//   - [Topic.List] and [Topic.Get] give the present state.
//   - [Topic.WaitFor] waits for a change.
//
// An outage ends no subscription. Its [Status] says that it is stale, and later that it is synced again. An unknown
// state is never taken for an empty one.
//
// # Writing
//
// [Events] creates, changes and deletes ContractEvents. Reads lag writes, so guard a step that must not repeat with
// [EventRef.IfVersion].
//
// # Records
//
// The record types are generated from the bus's JSON Schemas. An absent field has its zero value, or is a nil pointer
// where zero would mean something else. An object keeps the fields that have no Go field in Extra, so they survive a
// read, a change and a write.
//
// # Errors
//
// Test for [ErrUsage], [ErrConnection], [ErrClosed] and the codes of writes with [errors.Is]. A [StaleError] and a
// [CommandError] tell more through [errors.As]. No error and no log holds a secret.
//
// # Traces
//
// A write carries the OpenTelemetry span of its context. An observer of the change that it causes runs in a span of the
// same trace, from the global tracer provider.
package contractbus

//go:generate ./generate
