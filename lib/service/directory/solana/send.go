package solana

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gagliardetto/solana-go"
	"github.com/gagliardetto/solana-go/rpc"
)

// This file gets one transaction confirmed. Sending one again is always safe, since the program refuses a login
// that exists and a version that is not higher.

const (
	maxTransactionBytes = 1232
	resendEvery         = 2 * time.Second
	// codePreflight is the JSON-RPC error for a transaction that failed in the node's trial run, at no cost.
	codePreflight = -32002
)

func (p *Payer) sign(instructions []solana.Instruction, blockhash solana.Hash) (*solana.Transaction, error) {
	tx, err := solana.NewTransaction(instructions, blockhash, solana.TransactionPayer(p.key.PublicKey()))
	if err != nil {
		return nil, fmt.Errorf("making a transaction: %w", err)
	}
	if _, err := tx.Sign(func(solana.PublicKey) *solana.PrivateKey { return &p.key }); err != nil {
		return nil, fmt.Errorf("signing a transaction: %w", err)
	}
	return tx, nil
}

func (p *Payer) checkSize(instructions []solana.Instruction) error {
	tx, err := p.sign(instructions, solana.Hash{})
	if err != nil {
		return err
	}
	raw, err := tx.MarshalBinary()
	if len(raw) > maxTransactionBytes {
		return errTooLarge
	}
	return err
}

// send returns nil once the instructions are confirmed. If ctx ends first, they may still land.
func (p *Payer) send(ctx context.Context, instructions []solana.Instruction) error {
	for {
		var latest rpc.GetLatestBlockhashResult
		options := p.source.options(rpc.M{"commitment": rpc.CommitmentConfirmed})
		if err := p.source.call(ctx, &latest, "getLatestBlockhash", options); err != nil {
			return err
		}
		if latest.Value == nil {
			return errors.New("the Solana node's answer is not that of getLatestBlockhash")
		}
		tx, err := p.sign(instructions, latest.Value.Blockhash)
		if err != nil {
			return err
		}
		if err := p.land(ctx, tx, latest.Value.LastValidBlockHeight); !errors.Is(err, errExpired) {
			return err
		}
	}
}

// land sends the same bytes until they are confirmed, are refused or expire.
func (p *Payer) land(ctx context.Context, tx *solana.Transaction, lastValidHeight uint64) error {
	var sentAt time.Time
	var accepted bool
	var problem error // the node's latest failure, which may explain a timeout
	for {
		if time.Since(sentAt) >= resendEvery {
			if !sentAt.IsZero() && p.isPast(ctx, lastValidHeight) {
				return errExpired
			}
			sentAt = time.Now()
			var refusal error
			if refusal, problem = p.submit(ctx, tx, accepted); refusal != nil {
				return refusal
			}
			accepted = accepted || problem == nil
		}
		if status := p.confirmed(ctx, tx); status != nil {
			p.source.noteLanding(status.Slot)
			if status.Err != nil {
				return explain(status.Err, len(tx.Message.Instructions))
			}
			return nil
		}
		if err := sleep(ctx, pollEvery); err != nil {
			return errors.Join(fmt.Errorf("transaction %s is not confirmed yet: %w", tx.Signatures[0], err), problem)
		}
	}
}

// submit hands a transaction to the node. After a problem it may be on its way all the same; after a refusal it is not.
func (p *Payer) submit(ctx context.Context, tx *solana.Transaction, again bool) (refusal, problem error) {
	encoded, err := tx.ToBase64()
	if err != nil {
		return err, nil
	}
	options := p.source.options(rpc.M{
		"encoding": solana.EncodingBase64, "preflightCommitment": rpc.CommitmentConfirmed, "skipPreflight": again,
	})
	err = p.source.call(ctx, new(string), "sendTransaction", encoded, options)
	failed, ok := errors.AsType[nodeError](err)
	if !ok || failed.code != codePreflight {
		return nil, err
	}
	trial, _ := failed.data.(map[string]any)
	switch trial["err"] {
	case "AlreadyProcessed":
		return nil, nil
	case "BlockhashNotFound": // The node may be behind the one that gave the blockhash.
		return nil, err
	}
	return explain(trial["err"], len(tx.Message.Instructions)), nil
}

// confirmed returns nil until the node shows the transaction as confirmed.
func (p *Payer) confirmed(ctx context.Context, tx *solana.Transaction) *rpc.SignatureStatusesResult {
	var statuses rpc.GetSignatureStatusesResult
	err := p.source.call(ctx, &statuses, "getSignatureStatuses", tx.Signatures[:1])
	if err != nil || len(statuses.Value) != 1 || statuses.Value[0] == nil {
		return nil
	}
	status := statuses.Value[0]
	if status.ConfirmationStatus != rpc.ConfirmationStatusConfirmed && status.ConfirmationStatus != rpc.ConfirmationStatusFinalized {
		return nil // Its block may yet be left on a fork.
	}
	return status
}

func (p *Payer) isPast(ctx context.Context, height uint64) bool {
	var now uint64
	err := p.source.call(ctx, &now, "getBlockHeight", rpc.M{"commitment": rpc.CommitmentConfirmed})
	return err == nil && now > height
}
