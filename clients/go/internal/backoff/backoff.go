// Package backoff spaces retries out.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy doubles a delay from First up to Longest.
type Policy struct{ First, Longest time.Duration }

// After returns the delay after so many failures in a row. Jitter shortens it by up to a quarter.
func (p Policy) After(failures int) time.Duration {
	delay := min(p.First<<min(max(failures-1, 0), 20), p.Longest)
	return delay - rand.N(delay/4+1)
}

// Sleep returns false if ctx ends first.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
