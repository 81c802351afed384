// Package dynamo keeps a store, the state of connections and the leases of lanes in
// one DynamoDB table, which docs/dynamodb.md lays out. Its key and attribute names are stored.
package dynamo

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/store"
)

// pageLimit is the most items that one Query or Scan is asked for.
const pageLimit = 1000

// Store is a store.Store.
type Store struct {
	db        *dynamodb.Client
	unchecked *dynamodb.Client // db without the check of the schema version
	table     *string
	pageLimit int
	// sequence gives the low bits of stamps. It starts at random, so that instances seldom
	// pick the same, and counts, so that one instance does not repeat itself.
	sequence      atomic.Uint32
	schemaChecked atomic.Bool
}

var _ store.Store = (*Store)(nil)

// Open checks the table's schema version at once. It never migrates; see Migrate.
func Open(ctx context.Context, db *dynamodb.Client, table string) (*Store, error) {
	s := New(db, table)
	if err := s.CheckSchema(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// New makes no call, which suits a function that is starting: the first use checks the schema version.
func New(db *dynamodb.Client, table string) *Store {
	s := &Store{unchecked: dynamodb.New(db.Options(), withRetries), table: &table, pageLimit: pageLimit}
	s.db = dynamodb.New(s.unchecked.Options(), dynamodb.WithAPIOptions(s.checkSchemaFirst))
	s.sequence.Store(rand.Uint32())
	return s
}

// stamps returns the first of n consecutive stamps in now's millisecond. Another
// instance may give out the same ones, so a write must check that they are free.
func (s *Store) stamps(now time.Time, n int) store.Stamp {
	const perMillisecond = 1 << store.StampBits
	for {
		low := int((s.sequence.Add(uint32(n)) - uint32(n)) % perMillisecond)
		if low+n <= perMillisecond {
			return store.StampAt(now) + store.Stamp(low)
		}
	}
}
