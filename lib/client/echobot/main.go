// Echobot sends every text back to its sender. It takes its account from a
// recovery text in $RECOVERY, and keeps its state in echobot.db.
package main

import (
	"context"
	"log"
	"os"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
)

func main() { log.Fatal(echo(context.Background(), os.Getenv("RECOVERY"), "echobot.db")) }

func echo(ctx context.Context, recovery, path string) error {
	account, err := client.ParseRecovery(recovery)
	if err != nil {
		return err
	}
	store, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return err
	}
	defer store.Close()
	bot, err := client.New(ctx, account, client.Options{Store: store})
	if err != nil {
		return err
	}
	defer bot.Close()
	return bot.Listen(ctx, func(e client.Event) (err error) {
		if e.Kind == client.EventMessage && !e.Message.Outgoing && e.Message.Text != "" {
			_, err = bot.Send(ctx, e.Peer, e.Message.Text)
		}
		return client.SkipIfFinal(err) // One message that cannot be answered must not stop the rest.
	})
}
