package rig

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// echoing returns a relay in front of a server that sends back what it reads.
func echoing(t *testing.T) (*Relay, func() net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	r := StartRelay(t)
	r.PointAt(listener.Addr().String())
	return r, func() net.Conn {
		conn, err := net.Dial("tcp", r.Address())
		Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

// echo sends n bytes, and waits for as many.
func echo(conn net.Conn, n int, wait time.Duration) error {
	_, _ = conn.Write(make([]byte, n))
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	_, err := io.ReadFull(conn, make([]byte, n))
	return err
}

func TestALinkIsNoFasterThanItSays(t *testing.T) {
	for link, least := range map[Link]time.Duration{
		{Delay: 50 * time.Millisecond}: 100 * time.Millisecond,
		{BytesPerSecond: 25_000}:       200 * time.Millisecond,
	} {
		r, dial := echoing(t)
		r.SetLink(link)
		start := time.Now()
		Must(t, echo(dial(), 5000, Patience))
		if took := time.Since(start); took < least || r.Sent.Load() != 5000 || r.Received.Load() != 5000 {
			t.Errorf("%+v took %v for %d and %d bytes", link, took, r.Sent.Load(), r.Received.Load())
		}
	}
}

func TestStallingAndCutting(t *testing.T) {
	r, dial := echoing(t)
	silent := func(conn net.Conn) bool { return errors.Is(echo(conn, 1, 50*time.Millisecond), os.ErrDeadlineExceeded) }
	closed := func(conn net.Conn, n int) bool {
		err := echo(conn, n, Patience)
		return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	}
	first := dial()
	r.Stall()
	if !silent(first) {
		t.Error("a stalled relay passed a byte on")
	}
	r.Resume()
	Must(t, echo(first, 1, Patience))
	Eventually(t, "the stalled byte is back too", func() bool { return r.Received.Load() == 2 })
	Must(t, echo(first, 1, Patience))
	Eventually(t, "all bytes are back", func() bool { return r.Received.Load() == 3 })

	second := dial()
	Must(t, echo(second, 1, Patience))
	r.Abandon()
	if !silent(second) {
		t.Error("an abandoned connection was heard from")
	}
	r.Cut()
	if !closed(second, 1) {
		t.Error("a cut connection is open")
	}
	r.CutAfter(1000)
	if !closed(dial(), 2000) {
		t.Error("a connection outlived its bytes")
	}
	Must(t, echo(dial(), 2000, Patience))
}
