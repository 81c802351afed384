// Package released holds the two promises made to users: what any release stored opens whole, and a
// program that follows the last release's manual keeps working.
//
// Each folder of testdata is named after the commit that wrote it, and is never edited.
// write_test.go is the script that makes one.
package released
