package main

import (
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/service/units"
)

// These are the types of the flags that package units reads.
type (
	age       time.Duration
	retention time.Duration
	byteSize  int64
	// sizeLimit is a byteSize that may be 0.
	sizeLimit int64
)

func (a *age) UnmarshalText(text []byte) error {
	parsed, err := units.ParseAge(string(text))
	*a = age(parsed)
	return err
}

func (r *retention) UnmarshalText(text []byte) error {
	parsed, err := units.ParseRetention(string(text))
	*r = retention(parsed)
	return err
}

func (s *sizeLimit) UnmarshalText(text []byte) error {
	parsed, err := units.ParseSize(string(text))
	*s = sizeLimit(parsed)
	return err
}

func (b *byteSize) UnmarshalText(text []byte) error {
	parsed, err := units.ParseSize(string(text))
	if err == nil && parsed == 0 {
		return errors.New("0 is not a size here; give one such as 5000000 or 20MiB")
	}
	*b = byteSize(parsed)
	return err
}
