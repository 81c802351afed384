package e2e

import (
	"testing"

	"github.com/shine-dm/shinedm/e2e/checktest"
	"github.com/shine-dm/shinedm/e2e/rig"
)

// The server has its default settings, limits included. Package localstack runs the same suite on the Lambda stack.
func TestConformance(t *testing.T) {
	t.Parallel()
	checktest.Run(t, rig.StartServer(t).URL())
}
