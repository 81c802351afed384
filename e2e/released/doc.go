// Package released holds the two promises made to users of commit 8896500: what it stored opens
// whole, and programs written against it keep working.
//
// That commit itself wrote everything in testdata, so these tests need no git history, and no file
// there is ever edited. write_test.go is the script that made them.
package released
