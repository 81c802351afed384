// Package cli tests the compiled command line as people use it: on both deployments, across servers, and beside the release.
package cli
