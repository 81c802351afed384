package sockets

import (
	"context"
	"sync/atomic"
)

const maxIdleRunners = 1024

// runners is the go statement with reuse: a new goroutine would grow its stack anew for every request.
type runners struct {
	tasks   chan func()
	stopped <-chan struct{}
	stop    func()
	idle    atomic.Int32
}

func newRunners() *runners {
	ctx, stop := context.WithCancel(context.Background())
	return &runners{tasks: make(chan func()), stopped: ctx.Done(), stop: stop}
}

// run starts task at once, and does not wait for it.
func (r *runners) run(task func()) {
	select {
	case r.tasks <- task:
	default:
		go func() {
			for ; task != nil; task = r.next() {
				task()
			}
		}()
	}
}

// next returns nil when the caller should end.
func (r *runners) next() func() {
	defer r.idle.Add(-1)
	if r.idle.Add(1) > maxIdleRunners {
		return nil
	}
	select {
	case task := <-r.tasks:
		return task
	case <-r.stopped:
		return nil
	}
}
