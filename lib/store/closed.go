package store

import "slices"

// maxClosed is how many closed sessions of each kind are remembered for a user.
const maxClosed = 128

// ClosedSession remembers that a user closed a session. Its JSON form is stored.
type ClosedSession struct {
	Tag string `json:"tag"`
	// ByItself says that the device signed out, and was not revoked from another one.
	ByItself bool `json:"byItself,omitempty"`
}

// WithClosed returns a user's closed sessions, oldest first, with one more. The two kinds are limited
// apart, so that a script which signs in and out all day cannot push a revoked device off the list.
func WithClosed(list []ClosedSession, closed ClosedSession) []ClosedSession {
	if slices.Contains(list, closed) {
		return list
	}
	list = append(slices.Clone(list), closed)
	var sameKind []int
	for i, other := range list {
		if other.ByItself == closed.ByItself {
			sameKind = append(sameKind, i)
		}
	}
	if len(sameKind) > maxClosed {
		return slices.Delete(list, sameKind[0], sameKind[0]+1)
	}
	return list
}
