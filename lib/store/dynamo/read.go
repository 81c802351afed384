package dynamo

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const (
	maxBatchKeys = 100
	unlimited    = math.MaxInt
)

// get returns nil if there is no such item. Like all reads here, it is consistent.
func (s *Store) get(ctx context.Context, key item) (item, error) {
	out, err := s.db.GetItem(ctx, &dynamodb.GetItemInput{TableName: s.table, Key: key, ConsistentRead: aws.Bool(true)})
	if err != nil || len(out.Item) == 0 {
		return nil, err
	}
	return out.Item, nil
}

// address is a key in a form that can index a map.
type address struct{ partition, sort string }

func (it item) address() address { return address{it.text("pk"), it.text("sk")} }

// getAll returns those of the items that exist. Keys may repeat.
func (s *Store) getAll(ctx context.Context, keys []item) (map[address]item, error) {
	distinct := map[address]map[string]types.AttributeValue{}
	for _, key := range keys {
		distinct[key.address()] = key
	}
	found := make(map[address]item, len(distinct))
	for wanted := range slices.Chunk(slices.Collect(maps.Values(distinct)), maxBatchKeys) {
		err := retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
			out, err := s.db.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
				RequestItems: map[string]types.KeysAndAttributes{*s.table: {Keys: wanted, ConsistentRead: aws.Bool(true)}},
			})
			if err != nil {
				return false, err
			}
			for _, it := range out.Responses[*s.table] {
				found[item(it).address()] = it
			}
			wanted = out.UnprocessedKeys[*s.table].Keys // left out for size or by throttling
			return len(wanted) == 0, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// whole selects a partition.
func whole(partition string) expression {
	return expression{condition: "#pk = :pk", values: item{":pk": text(partition)}}
}

// where selects the part of a partition whose sort key meets a condition on :sk.
func where(partition, condition, sort string) expression {
	return expression{condition: "#pk = :pk AND " + condition, values: item{":pk": text(partition), ":sk": text(sort)}}
}

// between selects the sort keys from low to high, both included. low must not be above high.
func between(partition, low, high string) expression {
	return expression{
		condition: "#pk = :pk AND #sk BETWEEN :low AND :high",
		values:    item{":pk": text(partition), ":low": text(low), ":high": text(high)},
	}
}

// query returns up to limit items in order, each as parse makes it, and fewer only if there are no more.
func query[T any](ctx context.Context, s *Store, e expression, limit int, parse func(item) (T, error)) (list []T, err error) {
	in := &dynamodb.QueryInput{
		TableName: s.table, ConsistentRead: aws.Bool(true), KeyConditionExpression: &e.condition, ScanIndexForward: aws.Bool(!e.descending),
		ExpressionAttributeNames: e.names(), ExpressionAttributeValues: e.values,
	}
	for len(list) < limit {
		in.Limit = aws.Int32(int32(min(limit-len(list), s.pageLimit)))
		page, err := s.db.Query(ctx, in)
		if err != nil {
			return nil, err
		}
		for _, it := range page.Items {
			parsed, err := parse(it)
			if err != nil {
				return nil, err
			}
			list = append(list, parsed)
		}
		if in.ExclusiveStartKey = page.LastEvaluatedKey; len(in.ExclusiveStartKey) == 0 {
			break
		}
	}
	return list, nil
}

// scan reads the whole table, and visits the items whose partition key has a prefix.
func scan[T any](ctx context.Context, s *Store, prefix string, parse func(item) (T, error), visit func(T) error) error {
	for place := ""; ; {
		page, next, err := scanPage(ctx, s, prefix, place, parse)
		if err != nil {
			return err
		}
		for _, parsed := range page {
			if err := visit(parsed); err != nil {
				return err
			}
		}
		if place = next; place == "" {
			return nil
		}
	}
}

// scanPage is one page of scan. A place is the two parts of the last key read, with a line break between them.
func scanPage[T any](
	ctx context.Context, s *Store, prefix, place string, parse func(item) (T, error),
) (page []T, next string, err error) {
	filter := expression{condition: "begins_with(#pk, :prefix)", values: item{":prefix": text(prefix)}}
	in := &dynamodb.ScanInput{
		TableName: s.table, ConsistentRead: aws.Bool(true), Limit: aws.Int32(int32(s.pageLimit)),
		FilterExpression: &filter.condition, ExpressionAttributeNames: filter.names(), ExpressionAttributeValues: filter.values,
	}
	if partition, sort, begun := strings.Cut(place, "\n"); begun {
		in.ExclusiveStartKey = keyOf(partition, sort)
	}
	out, err := s.db.Scan(ctx, in)
	if err != nil {
		return nil, "", err
	}
	page = make([]T, len(out.Items))
	for i, it := range out.Items {
		if page[i], err = parse(it); err != nil {
			return nil, "", err
		}
	}
	if last := item(out.LastEvaluatedKey); len(last) > 0 {
		next = last.text("pk") + "\n" + last.text("sk")
	}
	return page, next, nil
}

// parseDocument reads an item whose content is the attribute "doc".
func parseDocument[T any](it item) (v T, err error) {
	err = it.decode("doc", &v)
	return v, err
}
