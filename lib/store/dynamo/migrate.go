package dynamo

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"

	"github.com/shine-dm/shinedm/lib/store"
)

// steps[n] turns a table of version n+1 into one of version n+2. Functions of two releases run
// side by side during a deployment, so a step only adds, and readers must not depend on its having
// run. A step that is interrupted is run again.
var steps = []func(context.Context, *Store) error{
	// Version 2 rewrites nothing. It shuts out the functions of version 1, which would misread
	// or drop the fields that were added to users, sessions and jobs.
	func(context.Context, *Store) error { return nil },
	// Version 3 does the same for the fields that were added to a user's previous keys, and for blocks that expire.
	pointAtOlderForwards,
}

func schemaVersion() int64 { return int64(len(steps)) + 1 }

// deploymentTime is how long functions of the previous release may still start after the
// first of this one has. Until then the version stays, so they work and a rollback is possible.
const deploymentTime = time.Hour

var schemaKey = keyOf("schema", only)

// Migrate brings the table up to this release's version, and is meant to be called on a
// schedule. Its first call only notes the time; the steps run once deploymentTime has passed.
func (s *Store) Migrate(ctx context.Context, now time.Time) error {
	row, version, err := s.readSchema(ctx)
	switch {
	case err != nil || version == schemaVersion():
		return err
	case row.number("next") != schemaVersion():
		return s.replaceSchema(ctx, version, item{"version": number(version), "next": number(schemaVersion()), "since": number(now.UnixMilli())})
	case now.Sub(time.UnixMilli(row.number("since"))) < deploymentTime:
		return nil
	}
	for ; version < schemaVersion(); version++ {
		if err := steps[version-1](ctx, s); err != nil {
			return fmt.Errorf("migrating table %s to schema %d: %w", *s.table, version+1, err)
		}
		if err := s.replaceSchema(ctx, version, row.with(item{"version": number(version + 1)})); err != nil {
			return err
		}
	}
	return nil
}

// replaceSchema does nothing if another instance has moved the table past the given version.
func (s *Store) replaceSchema(ctx context.Context, version int64, row item) error {
	same := expression{condition: "attribute_not_exists(#pk) OR #version = :version", values: item{":version": number(version)}}
	if err := onConflict(s.apply(ctx, s.put(schemaKey.with(row), same)), nil); err != nil {
		return fmt.Errorf("recording the schema version of table %s: %w", *s.table, err)
	}
	return nil
}

// readSchema returns the schema item, which may be nil, and the version. A table with no item has the first.
func (s *Store) readSchema(ctx context.Context) (item, int64, error) {
	out, err := s.unchecked.GetItem(ctx, &dynamodb.GetItemInput{TableName: s.table, Key: schemaKey, ConsistentRead: aws.Bool(true)})
	if err != nil {
		return nil, 0, fmt.Errorf("reading the schema version of table %s: %w", *s.table, err)
	}
	version := max(item(out.Item).number("version"), 1)
	if version > schemaVersion() {
		return nil, 0, fmt.Errorf("table %s has schema %d: %w", *s.table, version, store.ErrNewerSchema)
	}
	return out.Item, version, nil
}

// CheckSchema returns store.ErrNewerSchema if a later release has changed the table.
// Once it has passed, it reads nothing.
func (s *Store) CheckSchema(ctx context.Context) error {
	if s.schemaChecked.Load() {
		return nil
	}
	_, _, err := s.readSchema(ctx)
	s.schemaChecked.Store(err == nil)
	return err
}

// checkSchemaFirst makes every call of a DynamoDB client begin with CheckSchema.
func (s *Store) checkSchemaFirst(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("CheckSchema",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			if err := s.CheckSchema(ctx); err != nil {
				return middleware.InitializeOutput{}, middleware.Metadata{}, err
			}
			return next.HandleInitialize(ctx, in)
		}), middleware.Before)
}
