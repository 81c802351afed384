package memory_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memory.New(0) })
}

func TestContractWithArrivalLag(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memory.New(time.Minute) })
}
