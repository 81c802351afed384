package dynamo

import (
	"context"
	"log"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/localstack/emulator"
	"github.com/shine-dm/shinedm/localstack/resources"
)

var testEmulator *emulator.Emulator

func TestMain(m *testing.M) {
	var err error
	if testEmulator, err = emulator.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	testEmulator.Stop()
	if err := goleak.Find(); code == 0 && err != nil {
		log.Fatal(err)
	}
}

// open returns a store on a new table, made as template.yaml declares it.
func open(t *testing.T, options ...func(*dynamodb.Options)) *Store {
	t.Helper()
	set, err := resources.Create(t.Context(), testEmulator.Config())
	must(t, err)
	t.Cleanup(func() { must(t, set.Delete(context.Background())) })
	s, err := Open(t.Context(), dynamodb.NewFromConfig(testEmulator.Config(), options...), set.Name("Table"))
	must(t, err)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContract(t *testing.T) {
	if testing.Short() { // The quick tier crosses this store with the black-box suite.
		t.Skip("slow")
	}
	storetest.Run(t, func(t *testing.T) store.Store {
		s := open(t)
		s.pageLimit = 7 // the emulator does not cut a page at 1 MB
		return s
	})
}
