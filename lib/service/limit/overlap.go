package limit

import "golang.org/x/sync/errgroup"

// tasksAtOnce is well below the connections that another server takes from one address.
const tasksAtOnce = 25

// Overlap runs tasks side by side, and returns when all have ended.
func Overlap(tasks []func()) {
	var group errgroup.Group
	group.SetLimit(tasksAtOnce)
	for _, task := range tasks {
		group.Go(func() error {
			task()
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.
}
