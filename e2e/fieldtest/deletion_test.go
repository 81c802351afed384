package fieldtest

import (
	"bytes"
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

func TestNoVersionOutlivesItsDeletion(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		offline, online := s.newDevice(w.bob), s.newDevice(w.bob)
		offline.hangUp()
		kept, m := s.send("a body that stays"), s.send("secret one")
		second := m.Edit("secret two")
		third := second.Edit("secret three")
		s.submit(second.Pair(), rules.Applied)
		s.submit(third.Pair(), rules.Applied)
		s.submit(m.Delete(envelope.MessageDeletedBySender), rules.Applied)
		s.submit(second.Pair(), rules.Deleted)
		s.submit(third.Edit("secret four").Pair(), rules.Deleted)

		tombstone := m.Block(envelope.MessageDeletedBySender)
		offline.again().want(kept.Incoming(), tombstone)
		online.again().want(kept.Incoming(), tombstone)
		s.newDevice(w.alice).want(kept.Outgoing(), tombstone)
		s.wantStored(kept.Incoming(), kept.Outgoing(), tombstone)
		dump := s.dump()
		equal(t, "the dump shows the body that stays", bytes.Contains(dump, []byte(kept.Body)), true)
		equal(t, "the dump shows a deleted body", bytes.Contains(dump, []byte("secret ")), false)
	})
}

func TestDeletingAMessageThatWasNeverHeld(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		alice, bob := s.newDevice(w.alice), s.newDevice(w.bob)
		for _, by := range []envelope.Type{envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient} {
			m := w.message("held elsewhere")
			s.submit(m.Delete(by), rules.Applied)
			s.submit(m.Pair(), rules.Deleted)
			alice.want(m.Block(by))
			bob.want(m.Block(by))
			alice, bob = alice.again(), bob.again()
			alice.ack(alice.want(m.Block(by)))
			bob.ack(bob.want(m.Block(by)))
		}
	})
}

func TestAnOriginalAfterItsEdit(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob := s.newDevice(w.bob)
		original := w.message("original")
		edit := original.Edit("edit")
		s.submit(edit.Pair(), rules.Applied)
		s.submit(original.Pair(), rules.Stale)
		s.submit(original.Alone(), rules.Stale)
		bob.want(edit.Incoming())
		bob.again().want(edit.Incoming())
		s.wantStored(edit.Incoming(), edit.Outgoing())
	})
}

func TestClearingAConversationWhileADeviceIsOffline(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob := s.newDevice(w.bob)
		bob.hangUp()
		s.send("before")
		s.submit(s.send("deleted before").Delete(envelope.MessageDeletedBySender), rules.Applied)
		answer := w.message("the other way")
		answer.From, answer.To = w.bob, w.alice
		s.submit(answer.Pair(), rules.Applied)
		same := s.send("at the boundary's own time")
		s.submit(same.Delete(envelope.ConversationDeletedByFrom), rules.Applied)
		later := s.send("later")

		boundary := same.Block(envelope.ConversationDeletedByFrom)
		bob = bob.again()
		bob.want(boundary, same.Incoming(), later.Incoming()) // before anything is erased
		s.work()
		bob.again().want(boundary, same.Incoming(), later.Incoming())
		s.wantStored(boundary, same.Incoming(), same.Outgoing(), later.Incoming(), later.Outgoing())
	})
}
