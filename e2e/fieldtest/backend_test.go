package fieldtest

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/middleware"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
	"github.com/shine-dm/shinedm/localstack/emulator"
	"github.com/shine-dm/shinedm/localstack/resources"
)

var aws *emulator.Emulator

func TestMain(m *testing.M) {
	var err error
	if aws, err = emulator.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	aws.Stop()
	if err := goleak.Find(); code == 0 && err != nil {
		log.Fatal(err)
	}
}

// backend is what differs between the two homes.
type backend struct {
	store       store.Store
	connections store.Connections
	accept      func(connID string)
	// dump returns all that is stored, past the store's own interface. The store may not be used after it.
	dump func() []byte
	// load runs commits of new records, which need not show until it returns.
	load func(commits func(store.Messages))
	// meter is set on DynamoDB.
	meter *meter
}

type opener func(t testing.TB, now func() time.Time) backend

func onBothStores(t *testing.T, test func(t *testing.T, w *world)) {
	t.Run("SQLite", func(t *testing.T) { test(t, newWorld(t, openSQLite)) })
	t.Run("DynamoDB", func(t *testing.T) {
		rig.Slow(t)
		test(t, newWorld(t, openDynamoDB))
	})
}

func openSQLite(t testing.TB, _ func() time.Time) backend {
	dir := t.TempDir()
	s, err := sqlite.Open(t.Context(), filepath.Join(dir, "shinedm.db"))
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	table := conntable.New()
	accept := func(id string) { table.Add(id, "192.0.2.1", "test") }
	load := func(commits func(store.Messages)) { commits(s) }
	return backend{store: s, connections: table, accept: accept, load: load, dump: func() (all []byte) {
		check(t, s.Close())
		entries, err := os.ReadDir(dir)
		check(t, err)
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			check(t, err)
			all = append(all, content...)
		}
		return all
	}}
}

func openDynamoDB(t testing.TB, now func() time.Time) backend {
	set, err := resources.Create(t.Context(), aws.Config())
	check(t, err)
	t.Cleanup(func() { check(t, set.Delete(context.Background())) })
	m := &meter{}
	db, table := dynamodb.NewFromConfig(aws.Config(), dynamodb.WithAPIOptions(m.install)), set.Name("Table")
	s, err := dynamo.Open(t.Context(), db, table)
	check(t, err)
	connections := s.Connections(now)
	accept := func(id string) { check(t, connections.Add(t.Context(), id, "192.0.2.1", "test")) }
	load := func(commits func(store.Messages)) { loadInBatches(t, db, table, commits) }
	return backend{store: s, meter: m, connections: connections, accept: accept, load: load, dump: func() (all []byte) {
		for pages := dynamodb.NewScanPaginator(db, &dynamodb.ScanInput{TableName: &table}); pages.HasMorePages(); {
			page, err := pages.NextPage(t.Context())
			check(t, err)
			for _, item := range page.Items {
				for _, value := range item {
					if binary, ok := value.(*types.AttributeValueMemberB); ok {
						all = append(all, binary.Value...)
					} else {
						all = fmt.Append(all, value)
					}
				}
			}
		}
		return all
	}}
}

// loadInBatches takes the items that the commits' transactions would put, and writes
// them in batches. The emulator takes a minute over 20,000 transactions.
func loadInBatches(t testing.TB, db *dynamodb.Client, table string, commits func(store.Messages)) {
	var mu sync.Mutex
	var puts []types.WriteRequest
	collect := middleware.InitializeMiddlewareFunc("collect", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		transaction, ok := in.Parameters.(*dynamodb.TransactWriteItemsInput)
		if !ok {
			return next.HandleInitialize(ctx, in)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, action := range transaction.TransactItems {
			if action.Put != nil {
				puts = append(puts, types.WriteRequest{PutRequest: &types.PutRequest{Item: action.Put.Item}})
			}
		}
		return middleware.InitializeOutput{Result: &dynamodb.TransactWriteItemsOutput{}}, middleware.Metadata{}, nil
	})
	commits(dynamo.New(dynamodb.NewFromConfig(aws.Config(), dynamodb.WithAPIOptions(func(stack *middleware.Stack) error {
		return stack.Initialize.Add(collect, middleware.Before)
	})), table))
	for batch := range slices.Chunk(puts, 25) {
		written, err := db.BatchWriteItem(t.Context(), &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{table: batch}})
		check(t, err)
		equal(t, "items that were not written", len(written.UnprocessedItems[table]), 0)
	}
}

var check = rig.Must

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
