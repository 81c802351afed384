package dynamo

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/store"
)

// parallelCalls bounds the calls that one method has under way.
const parallelCalls = 16

// expression is a condition, an update or both, and the values that they use. Every attribute
// is written as #name, since DynamoDB reserves hundreds of words.
type expression struct {
	condition, update string
	values            item
	// descending reverses the order of a query.
	descending bool
}

var (
	always  = expression{}
	absent  = expression{condition: "attribute_not_exists(#pk)"}
	present = expression{condition: "attribute_exists(#pk)"}

	placeholder = regexp.MustCompile(`#\w+`)
)

// sameDocument is the condition that an item still has the "doc" that was read, or that there is still no item.
func sameDocument(read item) expression {
	if read == nil {
		return absent
	}
	return expression{condition: "#doc = :old", values: item{":old": read["doc"]}}
}

// names returns nil if there are none: DynamoDB refuses an empty map, as it does an unused name.
func (e expression) names() (names map[string]string) {
	for _, name := range placeholder.FindAllString(e.condition+" "+e.update, -1) {
		if names == nil {
			names = map[string]string{}
		}
		names[name] = strings.TrimPrefix(name, "#")
	}
	return names
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// action is one part of a transaction.
type action = types.TransactWriteItem

const returnOld = types.ReturnValuesOnConditionCheckFailureAllOld

func (s *Store) put(it item, e expression) action {
	return action{Put: &types.Put{
		TableName: s.table, Item: it, ConditionExpression: optional(e.condition),
		ExpressionAttributeNames: e.names(), ExpressionAttributeValues: e.values, ReturnValuesOnConditionCheckFailure: returnOld,
	}}
}

func (s *Store) update(key item, e expression) action {
	return action{Update: &types.Update{
		TableName: s.table, Key: key, UpdateExpression: &e.update, ConditionExpression: optional(e.condition),
		ExpressionAttributeNames: e.names(), ExpressionAttributeValues: e.values,
	}}
}

func (s *Store) remove(key item, e expression) action {
	return action{Delete: &types.Delete{
		TableName: s.table, Key: key, ConditionExpression: optional(e.condition),
		ExpressionAttributeNames: e.names(), ExpressionAttributeValues: e.values,
	}}
}

func (s *Store) check(key item, e expression) action {
	return action{ConditionCheck: &types.ConditionCheck{
		TableName: s.table, Key: key, ConditionExpression: &e.condition,
		ExpressionAttributeNames: e.names(), ExpressionAttributeValues: e.values, ReturnValuesOnConditionCheckFailure: returnOld,
	}}
}

// refusals holds, by position, the actions whose condition failed. For a put or a check, it has the item that was found.
type refusals map[int]item

// transact applies all actions, or none if it returns refusals. It retries a transaction
// that met another or was throttled, which the SDK does not.
func (s *Store) transact(ctx context.Context, actions []action) (refused refusals, err error) {
	err = retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		_, err := s.db.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: actions})
		cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
		if !ok {
			return true, err
		}
		failed := refusals{}
		for i, reason := range cancelled.CancellationReasons {
			switch aws.ToString(reason.Code) {
			case "None", "":
			case "ConditionalCheckFailed":
				failed[i] = reason.Item
			case "TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded":
				return false, nil // this action's condition was never judged, so the others tell only part
			default:
				return true, err
			}
		}
		if len(failed) == 0 {
			return true, err
		}
		refused = failed
		return true, nil
	})
	return refused, err
}

// write is a transaction that returns store.ErrConflict if a condition fails. Even a lone
// action goes this way if a second try of it would be refused because of the first.
func (s *Store) write(ctx context.Context, actions ...action) error {
	refused, err := s.transact(ctx, actions)
	if refused != nil {
		return store.ErrConflict
	}
	return err
}

// apply does one action that is safe to repeat, at half the price of a transaction. It
// returns store.ErrConflict if the condition fails.
func (s *Store) apply(ctx context.Context, a action) (err error) {
	switch {
	case a.Put != nil:
		_, err = s.db.PutItem(ctx, &dynamodb.PutItemInput{
			TableName: s.table, Item: a.Put.Item, ConditionExpression: a.Put.ConditionExpression,
			ExpressionAttributeNames: a.Put.ExpressionAttributeNames, ExpressionAttributeValues: a.Put.ExpressionAttributeValues,
		})
	case a.Update != nil:
		_, err = s.db.UpdateItem(ctx, &dynamodb.UpdateItemInput{
			TableName: s.table, Key: a.Update.Key, UpdateExpression: a.Update.UpdateExpression, ConditionExpression: a.Update.ConditionExpression,
			ExpressionAttributeNames: a.Update.ExpressionAttributeNames, ExpressionAttributeValues: a.Update.ExpressionAttributeValues,
		})
	default:
		_, err = s.db.DeleteItem(ctx, &dynamodb.DeleteItemInput{
			TableName: s.table, Key: a.Delete.Key, ConditionExpression: a.Delete.ConditionExpression,
			ExpressionAttributeNames: a.Delete.ExpressionAttributeNames, ExpressionAttributeValues: a.Delete.ExpressionAttributeValues,
		})
	}
	if _, refused := errors.AsType[*types.ConditionalCheckFailedException](err); refused {
		return store.ErrConflict
	}
	return err
}

// updated is apply for an update, and returns the item as that leaves it.
func (s *Store) updated(ctx context.Context, key item, e expression) (item, error) {
	out, err := s.db.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: s.table, Key: key, UpdateExpression: &e.update, ConditionExpression: optional(e.condition),
		ExpressionAttributeNames: e.names(), ExpressionAttributeValues: e.values, ReturnValues: types.ReturnValueAllNew,
	})
	if _, refused := errors.AsType[*types.ConditionalCheckFailedException](err); refused {
		return nil, store.ErrConflict
	}
	if err != nil {
		return nil, err
	}
	return out.Attributes, nil
}

// onConflict puts instead, which may be nil, in the place of store.ErrConflict.
func onConflict(err, instead error) error {
	if errors.Is(err, store.ErrConflict) {
		return instead
	}
	return err
}

// inParallel calls do for each element, and returns the first error once all calls have ended.
func inParallel[T any](ctx context.Context, list []T, do func(ctx context.Context, i int, element T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for i, element := range list {
		group.Go(func() error { return do(ctx, i, element) })
	}
	return group.Wait()
}
