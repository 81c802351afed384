package solana

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gagliardetto/solana-go"
	"github.com/gagliardetto/solana-go/rpc"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// balanceLife spares the node, since anyone may ask a server for its payer's balance.
	balanceLife    = 10 * time.Second
	balanceTimeout = 3 * time.Second
)

// Payer is a wallet that pays for changes to users' records. It is a directory.Payer, and is safe for concurrent use.
type Payer struct {
	source *Source
	key    solana.PrivateKey

	mu         sync.Mutex
	lamports   uint64
	balanceErr error
	askedAt    time.Time
}

// NewPayer takes the content of a keypair file, as solana-keygen writes it. It does not call the node.
func NewPayer(source *Source, keypair []byte) (*Payer, error) {
	key, err := solana.PrivateKeyFromSolanaKeygenFileBytes(keypair)
	if err != nil { // Its text is left out, as it may quote the secret.
		return nil, errors.New("a Solana keypair is a JSON list of 64 numbers, as solana-keygen writes it")
	}
	return &Payer{source: source, key: key}, nil
}

// OpenPayer is NewPayer for the path of a keypair file.
func OpenPayer(source *Source, path string) (*Payer, error) {
	keypair, err := os.ReadFile(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok { // The path is left out, as people paste the secret in its place.
		return nil, fmt.Errorf("cannot read the keypair file: %w", cause.Err)
	}
	return NewPayer(source, keypair)
}

// Address implements directory.Payer.
func (p *Payer) Address() string { return p.key.PublicKey().String() }

// String keeps the secret key out of logs.
func (p *Payer) String() string { return p.Address() }

// Balance implements directory.Payer.
func (p *Payer) Balance(ctx context.Context) (uint64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.askedAt) > balanceLife {
		// Others share the answer, so one caller's leaving must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), balanceTimeout)
		defer cancel()
		var balance rpc.GetBalanceResult
		options := rpc.M{"commitment": rpc.CommitmentConfirmed}
		p.balanceErr = p.source.call(ctx, &balance, "getBalance", p.key.PublicKey(), options)
		p.lamports, p.askedAt = balance.Value, time.Now()
	}
	return p.lamports, p.balanceErr
}

// AddUser implements directory.Payer.
func (p *Payer) AddUser(ctx context.Context, user store.User, approve directory.Approve) (store.User, error) {
	if !envelope.ValidLogin(user.Login) {
		return store.User{}, errLogin
	}
	if max(len(user.BlockchainName), len(user.SolanaKey), len(user.BlockchainKey)) > math.MaxUint8 {
		return store.User{}, errTooLarge
	}
	in, err := p.instructionsFor(user.Login)
	if err != nil {
		return store.User{}, err
	}
	return p.write(ctx, approve, change{
		in: in, key: user.ClientKey, servers: user.AccessServers, previous: user.PreviousKeys, last: in.register(user),
		// The key does not sign, so whoever saw this on its way may have registered it first, with other servers.
		isMade: func(record store.User) bool {
			return record.ClientKey.Equal(user.ClientKey) && slices.Equal(record.AccessServers, user.AccessServers) &&
				!record.Deleted
		},
	})
}

// UpdateUser implements directory.Payer.
func (p *Payer) UpdateUser(
	ctx context.Context, present ed25519.PublicKey, update *wire.UpdateUser, approve directory.Approve,
) (store.User, error) {
	if !envelope.ValidLogin(update.Login) {
		return store.User{}, errLogin
	}
	key, err := wire.ParseKey(update.ClientKey)
	if err != nil || wire.EncodeBase64(key) != update.ClientKey {
		return store.User{}, errKey
	}
	signature, _ := wire.DecodeBase64(update.SignatureB64)
	if len(signature) != ed25519.SignatureSize {
		return store.User{}, errSignature
	}
	var previous []store.PreviousKey
	if !key.Equal(present) {
		if update.Retired == nil {
			return store.User{}, errUnproven
		}
		retired := wire.PreviousKey{ClientKey: wire.EncodeBase64(present), Retired: *update.Retired}
		previous, err = directory.ParsePreviousKeys(append(slices.Clip(update.PassedKeys), retired))
		if err != nil {
			return store.User{}, err
		}
	}
	in, err := p.instructionsFor(update.Login)
	if err != nil {
		return store.User{}, err
	}
	return p.write(ctx, approve, change{
		in: in, key: key, servers: update.AccessServers, previous: previous,
		last:   in.update(signed{present, signature, update.SignedText()}, len(previous)),
		isMade: func(record store.User) bool { return directory.IsResultOf(record, update) },
	})
}

// change is what a registration and an update have in common.
type change struct {
	in      instructions
	key     ed25519.PublicKey
	servers []string
	// previous are the keys that it adds, newest first. Each takes a transaction of its own.
	previous []store.PreviousKey
	// last is the transaction that changes the record, all at once.
	last   []solana.Instruction
	isMade func(store.User) bool
}

// check refuses what would fail only after some of it had been paid for.
func (c change) check() error {
	if len(c.servers) > wire.MaxAccessServers || len(strings.Join(c.servers, " ")) > maxServerBytes {
		return errServers
	}
	if _, err := wire.ServerURLs(c.servers); err != nil {
		return wire.Refuse(wire.CodeBadFields, "accessServers: %v", err)
	}
	for _, old := range c.previous {
		if old.UntilMs < 0 || len(old.Signature) == 0 || len(old.NextSignature) == 0 {
			return errUnproven
		}
	}
	return nil
}

func (p *Payer) write(ctx context.Context, approve directory.Approve, c change) (store.User, error) {
	if err := c.check(); err != nil {
		return store.User{}, err
	}
	if err := p.checkSize(c.last); err != nil {
		return store.User{}, err
	}
	transactions, err := p.plan(ctx, c)
	if err != nil {
		return store.User{}, err
	}
	if err := approve(len(transactions)); err != nil {
		return store.User{}, err
	}
	failed := p.sendAll(ctx, transactions)
	record, err := p.source.Fetch(ctx, strings.ToLower(c.in.login))
	if failed == nil {
		return record, err
	}
	if err == nil && c.isMade(record) { // An earlier try has landed after all.
		return record, nil
	}
	if errors.Is(failed, errNoFunds) {
		return store.User{}, wire.Refuse(wire.CodePayerEmpty,
			"the wallet that pays for this change on Solana has too little SOL; its address is %s", p.Address())
	}
	return store.User{}, failed
}

// plan returns the transactions of a change. It leaves out the keys that an earlier try has staged, so
// that a long chain gets through however often it is cut off.
func (p *Payer) plan(ctx context.Context, c change) ([][]solana.Instruction, error) {
	if len(c.previous) == 0 {
		return [][]solana.Instruction{c.last}, nil
	}
	draft, err := p.source.read(ctx, c.in.draft)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("reading the draft: %w", err)
	}
	var transactions [][]solana.Instruction
	next := c.key
	for i, old := range c.previous {
		transactions = append(transactions, c.in.stage(i, old, next))
		if bytes.Equal(draft, draftOf(c.key, c.previous[:i+1])) {
			transactions = nil
		}
		next = old.Key
	}
	return append(transactions, c.last), nil
}

func (p *Payer) sendAll(ctx context.Context, transactions [][]solana.Instruction) error {
	for _, instructions := range transactions {
		if err := p.send(ctx, instructions); err != nil {
			return err
		}
	}
	return nil
}
