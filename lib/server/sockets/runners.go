package sockets

import "sync"

const maxIdleRunners = 1024

// runners is the go statement with reuse: a new goroutine would grow its stack anew for every request.
type runners struct {
	mu sync.Mutex
	// idle has a channel for each goroutine that waits. The last is used first, as its stack is still in the cache.
	idle    []chan func()
	stopped bool
}

// run starts task at once, and does not wait for it.
func (r *runners) run(task func()) {
	r.mu.Lock()
	last := len(r.idle) - 1
	if last < 0 {
		r.mu.Unlock()
		go r.work(task)
		return
	}
	tasks := r.idle[last]
	r.idle = r.idle[:last]
	r.mu.Unlock()
	tasks <- task
}

func (r *runners) work(task func()) {
	tasks := make(chan func(), 1)
	for ; task != nil; task = <-tasks {
		task()
		if !r.offer(tasks) {
			return
		}
	}
}

// offer lists a goroutine as idle, or reports false if it should end.
func (r *runners) offer(tasks chan func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped || len(r.idle) == maxIdleRunners {
		return false
	}
	r.idle = append(r.idle, tasks)
	return true
}

// stop ends each goroutine once it has nothing to do.
func (r *runners) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tasks := range r.idle {
		close(tasks)
	}
	r.idle, r.stopped = nil, true
}
