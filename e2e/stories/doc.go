// Package stories keeps the two SDKs alike. Each file of testdata is a story, which is run with every device on
// the Go SDK, with every device on the JavaScript SDK, and with the two in turn. Servers have their default limits.
//
// A line is an actor, a verb and its arguments, with quotes around an argument that has spaces. A capital letter is
// a server. Any other actor is a device, named after its user: "ann" and "ann/phone" are two of Ann's. A message is
// named by its text. A line that ends in "-> CODE" must fail with that code, and any other must succeed.
//
//	A starts
//	ann registers A
//	ann sends nobody "hello" -> USER_NOT_FOUND
//
// The verbs are in steps_test.go. go_test.go and web/test/stories.js turn them into calls of each SDK.
package stories
