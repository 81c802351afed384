// Package onchain tests servers and the command line against the registry program, on a local Solana chain.
package onchain
