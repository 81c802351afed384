package requests

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/directory/solana"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// NewPayer returns nil if the stack writes nothing on Solana.
func NewPayer(env *cloud.Env, source directory.Source) (directory.Payer, error) {
	if env.SolanaKeypair == "" {
		return nil, nil
	}
	chain, ok := source.(*solana.Source)
	if !ok {
		return nil, errors.New("SolanaPayer needs SolanaRpc and SolanaProgram")
	}
	payer, err := solana.NewPayer(chain, []byte(env.SolanaKeypair))
	if err != nil {
		return nil, fmt.Errorf("the secret that SolanaPayer names: %w", err)
	}
	return meteredPayer{payer, env}, nil
}

// meteredPayer reports the balance with each write, since nothing scrapes a function.
type meteredPayer struct {
	directory.Payer
	env *cloud.Env
}

func (m meteredPayer) AddUser(ctx context.Context, user store.User, approve directory.Approve) (store.User, error) {
	defer m.report(ctx)
	return m.Payer.AddUser(ctx, user, approve)
}

func (m meteredPayer) UpdateUser(
	ctx context.Context, present ed25519.PublicKey, update *wire.UpdateUser, approve directory.Approve,
) (store.User, error) {
	defer m.report(ctx)
	return m.Payer.UpdateUser(ctx, present, update, approve)
}

func (m meteredPayer) report(ctx context.Context) {
	if ctx.Err() != nil { // The time that is left is for the reply.
		return
	}
	if lamports, err := m.Balance(ctx); err == nil {
		m.env.Measure("PayerLamports", int(lamports))
	}
}
