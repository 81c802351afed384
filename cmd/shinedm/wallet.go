package main

import (
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/service/directory/solana"
)

// payingHome is the home of a command that changes the user's record, which on Solana somebody must pay for.
type payingHome struct {
	home
	Wallet        string `group:"Paying on Solana yourself" env:"SHINEDM_WALLET" placeholder:"FILE" help:"Pay from this keypair file, in place of the server."`
	SolanaRPC     string `group:"Paying on Solana yourself" env:"SHINEDM_SOLANA_RPC" name:"solana-rpc" placeholder:"URL" help:"A JSON-RPC node."`
	SolanaProgram string `group:"Paying on Solana yourself" env:"SHINEDM_SOLANA_PROGRAM" placeholder:"ID" help:"The registry program. It could empty the wallet, so take its id from someone you trust."`
}

// AfterApply opens the wallet. Kong calls it for the chosen command.
func (p *payingHome) AfterApply() error {
	if err := p.home.AfterApply(); err != nil || p.Wallet == "" {
		return err
	}
	if p.SolanaRPC == "" || p.SolanaProgram == "" {
		return errors.New("--wallet needs --solana-rpc and --solana-program")
	}
	wallet, err := solana.OpenWallet(p.SolanaRPC, p.SolanaProgram, p.Wallet)
	if err != nil {
		return fmt.Errorf("--wallet: %w", err)
	}
	p.wallet = wallet
	return nil
}
