package contractbus

import (
	"errors"
	"fmt"

	"contractbus/internal/feed"
)

var (
	// ErrUsage says that an option, an argument or a file is wrong. Trying again cannot help.
	ErrUsage = errors.New("contractbus: invalid usage")
	// ErrConnection says that [Connect] could not reach a server, or that NATS refused the login.
	ErrConnection = errors.New("contractbus: no connection")
	// ErrClosed says that the client was closed before the call could finish.
	ErrClosed = errors.New("contractbus: the client is closed")
	// ErrLeaseEnded is the [context.Cause] of an attempt that is cancelled because its member has been cut off.
	ErrLeaseEnded = feed.ErrLeaseEnded
)

func usage(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUsage, fmt.Errorf(format, args...))
}

// Code says why a write has failed. Each is an error, for use with [errors.Is].
type Code string

// After [ErrUnavailable], a write may have been applied all the same. After any other code it was not.
const (
	ErrAlreadyExists Code = "already-exists" // Create found the name taken.
	ErrNotFound      Code = "not-found"      // The event or its namespace does not exist. [Topic.Get] gives it too.
	ErrConflict      Code = "conflict"       // The event has another UID or version.
	ErrInvalid       Code = "invalid"        // The bus or the API server rejects what the request says.
	ErrTooLarge      Code = "too-large"      // The request is past the size limit.
	ErrForbidden     Code = "forbidden"      // Writes are off, or NATS, the gateway or the API server refuses.
	ErrRateLimited   Code = "rate-limited"   // The workspace is past its rate. Try again.
	ErrUnavailable   Code = "unavailable"    // There is no leader, or a server is out of reach.
)

func (c Code) Error() string { return string(c) }

// CommandError says that a write has failed.
type CommandError struct {
	Code    Code
	Message string
	// Event is the event that holds the name, with [ErrAlreadyExists]. It is nil if the caller may not read it.
	Event *ContractEvent

	cause error
}

func (e *CommandError) Error() string { return fmt.Sprintf("contractbus: %s (%s)", e.Message, e.Code) }

// Is matches the error's [Code].
func (e *CommandError) Is(target error) bool { return target == error(e.Code) }

// Unwrap gives the reason why no reply came, if none did.
func (e *CommandError) Unwrap() error { return e.cause }

// StaleError says that the present state is unknown, which is never the same as empty.
type StaleError struct {
	// Status says why.
	Status Status

	reading string
	cause   error
}

func (e *StaleError) Error() string {
	if e.Status.Detail != "" {
		return fmt.Sprintf("contractbus: cannot read %s: %s", e.reading, e.Status)
	}
	return fmt.Sprintf("contractbus: cannot read %s: %s: %s", e.reading, e.Status, advice[e.Status.Reason])
}

// Unwrap gives [context.DeadlineExceeded] if the time ran out.
func (e *StaleError) Unwrap() error { return e.cause }

// RecordError says that one record could not be handled: an observer failed, or the record does not fit its Go type.
type RecordError struct {
	Workspace, Name string
	Err             error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("contractbus: record %q of %q: %v", e.Name, e.Workspace, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// Terminal marks an observer's error as not worth another attempt. The record runs again only when it changes.
// Terminal(nil) is nil.
func Terminal(err error) error {
	if err == nil {
		return nil
	}
	return terminalError{err}
}

// IsTerminal reports whether an error, or one that it wraps, comes from [Terminal].
func IsTerminal(err error) bool {
	_, ok := errors.AsType[terminalError](err)
	return ok
}

type terminalError struct{ error }

func (e terminalError) Unwrap() error { return e.error }
