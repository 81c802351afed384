package e2e

import (
	"flag"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so by default more run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	goleak.VerifyTestMain(m)
}
