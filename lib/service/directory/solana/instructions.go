package solana

import (
	"crypto/ed25519"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gagliardetto/solana-go"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file spells the instructions of infra/program/src/lib.rs.

const (
	kindRegister = 0
	kindStage    = 1
	kindUpdate   = 2
)

var ed25519Program = solana.MustPublicKeyFromBase58("Ed25519SigVerify111111111111111111111111111")

// instructions makes the instructions with which one payer changes one user's record.
type instructions struct {
	login                       string
	program, payer, user, draft solana.PublicKey
}

func (p *Payer) instructionsFor(login string) (instructions, error) {
	in := instructions{login: login, program: p.source.program, payer: p.key.PublicKey()}
	var err error
	if in.user, err = p.source.userAddress(login); err != nil {
		return in, err
	}
	in.draft, _, err = solana.FindProgramAddress([][]byte{[]byte("draft="), in.payer[:], in.user[:]}, in.program)
	if err != nil {
		return in, fmt.Errorf("finding the address of the draft: %w", err)
	}
	return in, nil
}

func (in instructions) call(kind byte, n int, rest []byte) *solana.GenericInstruction {
	accounts := solana.AccountMetaSlice{
		solana.Meta(in.payer).WRITE().SIGNER(), solana.Meta(in.user).WRITE(), solana.Meta(in.draft).WRITE(),
		solana.Meta(solana.SysVarInstructionsPubkey), solana.Meta(solana.SystemProgramID),
	}
	data := append(appendText([]byte{kind}, in.login), byte(n))
	return solana.NewInstruction(in.program, accounts, append(data, rest...))
}

func (in instructions) register(user store.User) []solana.Instruction {
	rest := slices.Clone([]byte(user.ClientKey))
	for _, text := range []string{user.BlockchainName, user.SolanaKey, user.BlockchainKey} {
		rest = appendText(rest, text)
	}
	rest = append(rest, strings.Join(user.AccessServers, " ")...)
	return []solana.Instruction{in.call(kindRegister, len(user.PreviousKeys), rest)}
}

// stage puts a previous key, which leads to next, at a place in the draft.
func (in instructions) stage(place int, old store.PreviousKey, next ed25519.PublicKey) []solana.Instruction {
	return []solana.Instruction{
		verify(
			signed{next, old.Signature, wire.RetiredText(in.login, old.Key, old.UntilMs)},
			signed{old.Key, old.NextSignature, wire.NextKeyText(in.login, next)},
		),
		in.call(kindStage, place, nil),
	}
}

// update makes a change that takes that many previous keys from the draft.
func (in instructions) update(change signed, staged int) []solana.Instruction {
	return []solana.Instruction{verify(change), in.call(kindUpdate, staged, nil)}
}

// signed is a text with its signature.
type signed struct {
	key             ed25519.PublicKey
	signature, text []byte
}

// verify has Solana's Ed25519 program check signatures. A table says where in the data their parts are.
func verify(all ...signed) *solana.GenericInstruction {
	const entrySize, thisInstruction = 14, math.MaxUint16
	table := []byte{byte(len(all)), 0}
	var parts []byte
	for _, s := range all {
		keyAt := 2 + entrySize*len(all) + len(parts)
		signatureAt := keyAt + len(s.key)
		textAt := signatureAt + len(s.signature)
		for _, n := range []int{signatureAt, thisInstruction, keyAt, thisInstruction, textAt, len(s.text), thisInstruction} {
			table = binary.LittleEndian.AppendUint16(table, uint16(n))
		}
		parts = slices.Concat(parts, s.key, s.signature, s.text)
	}
	return solana.NewInstruction(ed25519Program, nil, append(table, parts...))
}

func appendText(data []byte, text string) []byte {
	return append(append(data, byte(len(text))), text...)
}

// draftOf returns what the draft holds once these keys, which lead to newest, are staged.
func draftOf(newest ed25519.PublicKey, keys []store.PreviousKey) []byte {
	draft := slices.Clone([]byte(newest))
	for _, old := range keys {
		draft = binary.LittleEndian.AppendUint64(append(draft, old.Key...), uint64(old.UntilMs))
		draft = slices.Concat(draft, make([]byte, 8), old.Signature, old.NextSignature)
	}
	return draft
}
