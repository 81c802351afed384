package envelope

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
)

var prefixes = [...]string{
	Format11:     "SHiNE_DM\x01\x01",
	Format10:     "SHiNE_DM\x01\x00",
	FormatLegacy: "SHiNE_dm2",
}

// prefix12 begins a Format11 block that expires.
const prefix12 = "SHiNE_DM\x01\x02"

// Encode returns the bytes that a signature covers. It fails if b breaks a rule of its format.
func (b *Block) Encode() ([]byte, error) {
	if err := b.validate(); err != nil {
		return nil, err
	}
	be := binary.BigEndian
	prefix := prefixes[b.Format]
	if b.ExpiresAtMs != 0 {
		prefix = prefix12
	}
	out := []byte(prefix)
	out = append(append(out, byte(len(b.To))), b.To...)
	out = append(append(out, byte(len(b.From))), b.From...)
	out = be.AppendUint64(out, b.TimeMs)
	out = be.AppendUint32(out, b.Nonce)
	out = be.AppendUint16(out, uint16(b.Type))
	if b.Format == FormatLegacy {
		return append(be.AppendUint16(out, uint16(len(b.Body))), b.Body...), nil
	}
	out = be.AppendUint64(out, b.RevisionTimeMs)
	if b.Format == Format11 {
		out = be.AppendUint64(out, b.ReencryptedAtMs)
	}
	if b.ExpiresAtMs != 0 {
		out = be.AppendUint64(out, b.ExpiresAtMs)
	}
	out = append(out, byte(len(b.Attachments)))
	for _, a := range b.Attachments {
		out = be.AppendUint64(append(out, a.Hash[:]...), a.Size)
	}
	return append(be.AppendUint32(out, uint32(len(b.Body))), b.Body...), nil
}

// Parse reads one signed block, which must fill raw exactly. It does not check the
// signature. The result shares raw's memory. An error names the field at fault.
func Parse(raw []byte) (*Signed, error) {
	format, prefix, err := formatOf(raw)
	if err != nil {
		return nil, err
	}
	r := reader{rest: raw[len(prefix):]}
	s := &Signed{Raw: raw, Block: Block{Format: format}}
	s.To = string(r.sized("toLogin", 1))
	s.From = string(r.sized("fromLogin", 1))
	s.TimeMs = r.number("timeMs", 8)
	s.Nonce = uint32(r.number("nonce", 4))
	s.Type = Type(r.number("type", 2))
	if format == FormatLegacy {
		s.Body = r.sized("body", 2)
	} else {
		s.RevisionTimeMs = r.number("revisionTimeMs", 8)
		if format == Format11 {
			s.ReencryptedAtMs = r.number("reencryptedAtMs", 8)
		}
		if prefix == prefix12 {
			s.ExpiresAtMs = r.number("expiresAtMs", 8)
		}
		s.Attachments = r.attachments()
		s.Body = r.sized("body", 4)
	}
	r.take("signature", ed25519.SignatureSize)
	if r.err != nil {
		return nil, r.err
	}
	if len(r.rest) > 0 {
		return nil, fmt.Errorf("signature: %d trailing bytes follow it", len(r.rest))
	}
	if prefix == prefix12 && s.ExpiresAtMs == 0 {
		return nil, errors.New("expiresAtMs: format 1.2 needs one")
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	return s, nil
}

func formatOf(raw []byte) (format Format, prefix string, err error) {
	for format, prefix := range prefixes {
		if bytes.HasPrefix(raw, []byte(prefix)) {
			return Format(format), prefix, nil
		}
	}
	if bytes.HasPrefix(raw, []byte(prefix12)) {
		return Format11, prefix12, nil
	}
	if bytes.HasPrefix(raw, []byte("SHiNE_DM")) {
		return 0, "", errors.New("format version: only 1.0, 1.1 and 1.2 are known")
	}
	return 0, "", errors.New("prefix: neither SHiNE_DM nor SHiNE_dm2")
}

// reader consumes big-endian fields. After its first error it returns zeros.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) take(field string, n uint64) []byte {
	if r.err == nil && n > uint64(len(r.rest)) {
		r.err = fmt.Errorf("%s: the block ends inside it", field)
	}
	if r.err != nil {
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(field string, width uint64) (n uint64) {
	for _, b := range r.take(field, width) {
		n = n<<8 | uint64(b)
	}
	return n
}

// sized reads a length of the given width, then that many bytes.
func (r *reader) sized(field string, width uint64) []byte {
	return r.take(field, r.number(field, width))
}

func (r *reader) attachments() (list []Attachment) {
	for range r.number("attachments", 1) {
		var a Attachment
		copy(a.Hash[:], r.take("attachments", uint64(len(a.Hash))))
		a.Size = r.number("attachments", 8)
		list = append(list, a)
	}
	return list
}
