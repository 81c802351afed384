package faults

import (
	"container/heap"
	"iter"
	"time"
)

// scheduler runs tasks one at a time, in the order of a clock that only it moves. A
// task runs until it sleeps, so everything between two sleeps is atomic.
type scheduler struct {
	elapsed time.Duration
	current *task
	alarms  alarms
	serial  int
	idle    []*coroutine
	ending  bool
}

// task is one thread of control: a request, a worker, a device or a frame on its way.
type task struct {
	body      func()
	coroutine *coroutine
	alarm     int // the serial of the one alarm that may resume it

	// For a task that runs on a server:
	started  moment
	deadline time.Duration // when it is killed; 0 for never
	killed   bool
}

// moment orders two happenings even if the clock has not moved between them.
type moment struct {
	at     time.Duration
	serial int
}

// coroutine runs one task after another, which saves growing a new stack for each.
type coroutine struct {
	resume  func() (struct{}, bool)
	stop    func()
	suspend func(struct{}) bool
}

type alarm struct {
	moment
	task *task
}

type alarms []alarm

func (a alarms) Len() int      { return len(a) }
func (a alarms) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a alarms) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *alarms) Push(x any) { *a = append(*a, x.(alarm)) }
func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (s *scheduler) moment() moment {
	s.serial++
	return moment{s.elapsed, s.serial}
}

// after starts a task once d has passed.
func (s *scheduler) after(d time.Duration, body func()) *task {
	t := &task{body: body}
	s.wake(t, d)
	return t
}

// wake resumes t after d, in place of any earlier alarm. It does nothing to a task that has ended.
func (s *scheduler) wake(t *task, d time.Duration) {
	next := alarm{s.moment(), t}
	next.at += d
	t.alarm = next.serial
	heap.Push(&s.alarms, next)
}

// sleep lets other tasks run for d, or until one wakes this task.
func (s *scheduler) sleep(d time.Duration) {
	if s.ending || len(s.alarms) == 0 || s.elapsed+d < s.alarms[0].at {
		s.elapsed += d
		return
	}
	t := s.current
	s.wake(t, d)
	t.coroutine.suspend(struct{}{})
}

// run returns when no task is left. Once a task has set ending, no task starts and no sleep waits.
func (s *scheduler) run() {
	for len(s.alarms) > 0 {
		next := heap.Pop(&s.alarms).(alarm)
		t := next.task
		if t.alarm != next.serial || t.body == nil || s.ending && t.coroutine == nil {
			continue
		}
		if t.coroutine == nil {
			t.coroutine = s.idleCoroutine()
		}
		s.elapsed, s.current = max(s.elapsed, next.at), t
		t.coroutine.resume()
	}
	for _, c := range s.idle {
		c.stop()
	}
}

func (s *scheduler) idleCoroutine() *coroutine {
	if last := len(s.idle) - 1; last >= 0 {
		c := s.idle[last]
		s.idle = s.idle[:last]
		return c
	}
	c := &coroutine{}
	c.resume, c.stop = iter.Pull(func(suspend func(struct{}) bool) {
		c.suspend = suspend
		for more := true; more; more = suspend(struct{}{}) {
			t := s.current
			t.body()
			t.body = nil
			s.idle = append(s.idle, c)
		}
	})
	return c
}
