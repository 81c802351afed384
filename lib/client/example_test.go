package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing/fstest"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// aliceAndBob registers two users on a server that lasts until stop is called.
func aliceAndBob(ctx context.Context) (alice, bob *client.Client, stop func()) {
	data := must(os.MkdirTemp("", "example"))
	s := must(server.Start(server.Options{Listen: "127.0.0.1:0", Data: data, Log: slog.New(slog.DiscardHandler)}))
	register := func(login string) *client.Client {
		account := must(client.NewAccount(login, s.URL())) // A real program saves account.Recovery() here.
		c := must(client.New(ctx, account, client.Options{}))
		return must(c, c.Register(ctx))
	}
	alice, bob = register("alice"), register("bob")
	return alice, bob, func() {
		alice.Close()
		bob.Close()
		s.Close()
		os.RemoveAll(data)
	}
}

func Example() {
	ctx := context.Background()
	alice, bob, stop := aliceAndBob(ctx)
	defer stop()

	sent := must(alice.Send(ctx, "bob", "See you at eight"))
	must(alice.Edit(ctx, sent.ID, "See you at nine"))

	if err := bob.Sync(ctx); err != nil {
		panic(err)
	}
	for _, m := range must(bob.History(ctx, "alice", 0)) {
		fmt.Printf("%s: %s (edited: %t)\n", m.From, m.Text, !m.EditedAt.IsZero())
	}
	// Output: alice: See you at nine (edited: true)
}

func ExampleClient_Listen() {
	ctx := context.Background()
	alice, bob, stop := aliceAndBob(ctx)
	defer stop()
	must(alice.Send(ctx, "bob", "Are you there?"))

	enough := errors.New("caught up")
	err := bob.Listen(ctx, func(e client.Event) error {
		if e.Kind == client.EventCaughtUp {
			return enough
		}
		if e.Kind == client.EventMessage {
			fmt.Printf("%s: %s\n", e.Peer, e.Message.Text)
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// alice: Are you there?
	// caught up
}

func ExampleClient_Download() {
	ctx := context.Background()
	alice, bob, stop := aliceAndBob(ctx)
	defer stop()

	// Any fs.File will do, such as one from os.Open.
	folder := fstest.MapFS{"list.txt": {Data: []byte("milk, bread")}}
	sent := must(alice.Send(ctx, "bob", "The list", must(folder.Open("list.txt"))))

	if err := bob.Sync(ctx); err != nil {
		panic(err)
	}
	for _, file := range must(bob.Message(ctx, sent.ID)).Files {
		fmt.Printf("%s: %s\n", file.Name, must(bob.Download(ctx, file)))
	}
	// Output: list.txt: milk, bread
}
