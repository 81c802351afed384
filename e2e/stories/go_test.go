package stories

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/wire"
)

type goDevice struct {
	*client.Client
	story   *story
	store   client.Store
	account client.Account
}

func goSDK(s *story) device {
	store, err := sqlitestore.Open(s.t.Context(), filepath.Join(s.t.TempDir(), "store.db"))
	rig.Must(s.t, err)
	d := &goDevice{story: s, store: store}
	s.t.Cleanup(func() {
		d.close()
		rig.Must(s.t, store.Close())
	})
	return d
}

func (d *goDevice) close() {
	if d.Client != nil {
		_ = d.Close() // A story may have taken its server away.
	}
}

func (d *goDevice) open(ctx context.Context, account client.Account) (err error) {
	d.close()
	d.account = account
	d.Client, err = client.New(ctx, account, client.Options{Store: d.store, Warn: func(err error) { d.story.t.Log(err) }})
	return err
}

// codes gives the Go SDK's errors the JavaScript SDK's names. The first that matches counts.
var codes = []struct {
	err  error
	code string
}{
	{client.ErrUnknownAccount, "ACCOUNT_UNKNOWN"},
	{client.ErrNotFound, "USER_NOT_FOUND"},
	{client.ErrKeyChanged, "KEY_CHANGED"},
	{client.ErrKeyReplaced, "KEY_REPLACED"},
	{client.ErrWrongKey, "WRONG_KEY"},
	{client.ErrRevoked, "REVOKED"},
	{client.ErrAccountDeleted, "ACCOUNT_DELETED"},
	{client.ErrForwardsWaiting, "FORWARDS_PENDING"},
	{client.ErrUnfinished, "UNFINISHED"},
	{client.ErrUnreachable, "OFFLINE"},
}

func codeOf(err error) string {
	for _, known := range codes {
		if errors.Is(err, known.err) {
			return known.code
		}
	}
	if refusal, ok := errors.AsType[*client.ServerError](err); ok {
		return refusal.Code
	}
	return ""
}

func (d *goDevice) call(result any, command string, args ...string) error {
	ctx, cancel := context.WithTimeout(d.story.t.Context(), longestCommand())
	defer cancel()
	var answer any
	var err error
	if result == nil {
		err = d.do(ctx, command, args)
	} else {
		answer, err = d.ask(ctx, command, args)
	}
	if err != nil {
		return &failure{codeOf(err), err.Error()}
	}
	text, err := json.Marshal(answer)
	return errors.Join(err, json.Unmarshal(text, &result))
}

// dropFirst keeps only the error of a call.
func dropFirst[T any](_ T, err error) error { return err }

func (d *goDevice) do(ctx context.Context, command string, args []string) error {
	switch command {
	case "registers":
		account, err := client.NewAccount(args[0], args[2]) // Only the other SDK finds the directory by itself.
		if err := errors.Join(err, d.open(ctx, account)); err != nil {
			return err
		}
		return d.Register(ctx, args[1])
	case "registers-again":
		return d.Register(ctx)
	case "signs-in", "takes-key":
		account, err := client.ParseRecovery(args[0])
		if err := errors.Join(err, d.open(ctx, account)); err != nil {
			return err
		}
		return d.Login(ctx)
	case "restarts":
		return d.open(ctx, d.account)
	case "syncs":
		return d.Sync(ctx)
	case "heals":
		return errors.Join(d.Sync(ctx), dropFirst(d.Reconcile(ctx)))
	case "sends":
		return d.send(ctx, args[0], args[1], args[2:])
	case "replies":
		results, err := d.SendDraft(ctx, client.Draft{Text: args[1], ReplyTo: args[2]}, args[0])
		if err != nil {
			return err
		}
		return results[0].Err
	case "queues":
		return dropFirst(d.Queue(ctx, "", client.Draft{Text: args[1]}, args[0]))
	case "flushes":
		return d.flush(ctx)
	case "edits":
		return dropFirst(d.Edit(ctx, args[0], args[1]))
	case "deletes":
		return d.Delete(ctx, args[0])
	case "reacts":
		return d.React(ctx, args[0], args[1])
	case "reads":
		return d.MarkRead(ctx, args[0])
	case "clears":
		return d.Clear(ctx, args[0])
	case "sets-timer":
		age, err := time.ParseDuration(args[1] + "ms")
		return errors.Join(err, d.SetTimer(ctx, args[0], age))
	case "nicknames":
		return d.SetNickname(ctx, args[0], args[1])
	case "blocks":
		return d.Block(ctx, args[0])
	case "unblocks":
		return d.Unblock(ctx, args[0])
	case "trusts":
		key, err := wire.DecodeBase64(args[1])
		return errors.Join(err, d.Trust(ctx, args[0], key))
	case "turns-strict":
		return d.SetStrictKeys(ctx, true)
	case "revokes-the-others":
		return d.revokeTheOthers(ctx)
	case "replaces-key":
		return d.replaceKey(ctx)
	case "moves-to":
		return dropFirst(d.SetAccessServers(ctx, args...))
	case "sends-again", "dismisses":
		return d.decide(ctx, command, args[0])
	case "leaves":
		return d.DeleteAccount(ctx)
	}
	return errors.New("no such verb")
}

// send takes the name of a file, if there is one, and how many times the file repeats it.
func (d *goDevice) send(ctx context.Context, to, text string, file []string) error {
	var files []fs.File
	if len(file) > 0 {
		opened, err := fstest.MapFS{file[0]: {Data: []byte(fileContent(file[0], file[1]))}}.Open(file[0])
		if err != nil {
			return err
		}
		files = append(files, opened)
	}
	return dropFirst(d.Send(ctx, to, text, files...))
}

// flush runs the outbox until it is empty.
func (d *goDevice) flush(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- d.RunOutbox(ctx) }()
	rig.Eventually(d.story.t, "the outbox is empty", func() bool {
		count, err := d.Queued(ctx)
		return count == 0 || err != nil || len(ended) > 0
	})
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (d *goDevice) revokeTheOthers(ctx context.Context) error {
	devices, err := d.Devices(ctx)
	for _, other := range devices {
		if !other.Current {
			err = errors.Join(err, d.Revoke(ctx, other.ID))
		}
	}
	return err
}

func (d *goDevice) replaceKey(ctx context.Context) error {
	next, err := d.account.WithNewKey()
	if err != nil {
		return err
	}
	if err := d.ReplaceKey(ctx, next); err != nil {
		return err
	}
	if err := d.open(ctx, next); err != nil {
		return err
	}
	return d.Sync(ctx)
}

func nameOf(u client.Unsent) string {
	names := map[client.UnsentKind]string{client.UnsentDeletion: "deletion", client.UnsentClear: "clear"}
	if name, ok := names[u.Kind]; ok {
		return name
	}
	return u.Text
}

func (d *goDevice) decide(ctx context.Context, command, name string) error {
	unsent, err := d.Unsent(ctx)
	for _, u := range unsent {
		if nameOf(u) != name {
			continue
		}
		if command == "dismisses" {
			return d.Dismiss(ctx, u.ID)
		}
		return errors.Join(d.SendAgain(ctx, u.ID), d.flush(ctx))
	}
	return errors.Join(err, errors.New("it is not among the unsent"))
}

func each[T, U any](values []T, convert func(T) U) (converted []U) {
	for _, value := range values {
		converted = append(converted, convert(value))
	}
	return converted
}

func (d *goDevice) ask(ctx context.Context, question string, args []string) (any, error) {
	switch question {
	case "recovery":
		return d.recovery(ctx)
	case "peers":
		return d.peers(ctx)
	case "history":
		history, err := d.History(ctx, args[0], 0)
		return each(history, shown), err
	case "download":
		m, err := d.Message(ctx, args[0])
		if len(m.Files) == 0 {
			return nil, errors.Join(err, errors.New("the message has no file"))
		}
		content, err := d.Download(ctx, m.Files[0])
		return []string{m.Files[0].Name, string(content)}, err
	case "timer":
		timer, err := d.Timer(ctx, args[0])
		return timerWords(timer), err
	case "nickname":
		chat, err := d.Chat(ctx, args[0])
		return slices.DeleteFunc([]string{chat.Nickname}, func(name string) bool { return name == "" }), err
	case "blocked":
		return d.Blocked(ctx)
	case "device-count":
		devices, err := d.Devices(ctx)
		return []string{strconv.Itoa(len(devices))}, err
	case "held":
		held, err := d.HeldKeys(ctx)
		return each(held, func(change client.KeyChange) string { return change.Login }), err
	case "followed":
		return d.followed(ctx)
	case "unsent":
		unsent, err := d.Unsent(ctx)
		return each(unsent, nameOf), err
	case "left":
		unfinished, err := d.Unfinished(ctx)
		return each(unfinished.Left, func(left client.LeftBehind) string {
			m, _ := d.Message(ctx, left.ID) // A deletion has no text.
			return m.Text
		}), err
	}
	return nil, errors.New("no such question")
}

// recovery is the text as the command line prints it: with the pinned keys, and a server that is listed.
func (d *goDevice) recovery(ctx context.Context) (string, error) {
	account := d.account
	listed, listErr := d.AccessServers(ctx)
	if len(listed) > 0 {
		account.Server = listed[0]
	}
	var err error
	account.Contacts, err = d.PinnedKeys(ctx)
	return account.Recovery(), errors.Join(listErr, err)
}

func (d *goDevice) peers(ctx context.Context) ([]string, error) {
	chats, err := d.Chats(ctx)
	return each(chats, func(chat client.Chat) string { return chat.Peer }), err
}

func (d *goDevice) followed(ctx context.Context) (logins []string, err error) {
	peers, err := d.peers(ctx)
	for _, peer := range peers {
		changes, err := d.KeyChanges(ctx, peer)
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			if change.Followed {
				logins = append(logins, peer)
			}
		}
	}
	return logins, err
}

func timerWords(timer client.Timer) []string {
	if timer.SetAt.IsZero() {
		return nil
	}
	login, _, _ := strings.Cut(timer.By, "@")
	words := []string{strconv.FormatInt(timer.Age.Milliseconds(), 10), login}
	if timer.Waiting {
		words = append(words, "waiting")
	}
	return words
}

func shown(m client.Message) message {
	return message{
		ID: m.ID, Text: m.Text, ReplyTo: m.ReplyTo, ExpiresAtMs: max(0, m.ExpiresAt.UnixMilli()),
		Edited: !m.EditedAt.IsZero(), Read: m.Read, Undelivered: m.Undelivered != nil,
		Reactions: each(m.Reactions, func(r client.Reaction) string { return fmt.Sprint(r.Emoji, " from ", r.From) }),
	}
}
