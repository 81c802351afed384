package e2e

import (
	"fmt"
	"testing"

	"github.com/shine-dm/shinedm/e2e/checktest"
	"github.com/shine-dm/shinedm/e2e/rig"
)

// The server has its default settings, limits included. Package localstack runs the same suite on the Lambda stack.
func TestConformance(t *testing.T) {
	t.Parallel()
	checktest.Run(t, rig.StartServer(t).URL())
}

// The suite leaves these two out, because API Gateway may not pass them on.
func TestTheBinaryAnswersAnEmptyMessageAndTheLargest(t *testing.T) {
	t.Parallel()
	c := rig.Dial(t, rig.StartServer(t).URL())
	if reply, err := c.Exchange(rig.Soon(t), "", nil); reply.Code != "EMPTY_JSON" {
		t.Errorf("an empty message got %v, %v", reply.Whole, err)
	}
	largest := fmt.Appendf(nil, "%-*s", 128<<10, `{"op":"Ping","requestId":"r","payload":{}}`)
	if reply, err := c.Exchange(rig.Soon(t), "r", largest); reply.Status != 200 {
		t.Errorf("a message of 128 KiB got %v, %v", reply.Whole, err)
	}
}
