// Package fieldtest has no code, only tests: faults that other messengers have shipped,
// and the rules that need a clock. Each runs the real core with a fake clock and fake
// sockets, once on SQLite and once on DynamoDB.
package fieldtest
