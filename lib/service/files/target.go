package files

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file answers the question where a file's bytes should go.

// passLife is how soon a warranted upload must start. It may then take any time.
const passLife = 15 * time.Minute

// Warrants judges the blocks that come with uploads. The core has it.
type Warrants interface {
	// Warrant returns a refusal unless the block lists the file and would be taken. If the
	// file is not stored yet, it also charges the block's signer for it.
	Warrant(ctx context.Context, blobB64 string, file envelope.Attachment, stored bool) error
}

// Target returns where to send a file that somebody has vouched for.
func (u *Uploads) Target(ctx context.Context, file envelope.Attachment) (wire.UploadTarget, error) {
	size := int64(min(file.Size, uint64(u.MaxSize)+1))
	if err := u.checkSize(size); err != nil {
		return wire.UploadTarget{}, err
	}
	exists, err := u.existsOrFits(ctx, file.Hash, size)
	if err != nil || exists {
		return wire.UploadTarget{OK: true, Exists: exists}, asRefusal(err)
	}
	return u.newTarget(ctx, file.Hash, size, true)
}

// target answers POST /upload-url.
func (u *Uploads) target(w http.ResponseWriter, r *http.Request, warrants Warrants) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(progressTimeout)) // On Lambda there is no connection.
	hash, size, err := u.admit(r)
	if err != nil {
		return err
	}
	warrant, err := readWarrant(r.Body)
	if err != nil {
		return err
	}
	exists, err := u.existsOrFits(r.Context(), hash, size)
	switch {
	case err != nil:
	case warrant != "":
		err = warrants.Warrant(r.Context(), warrant, envelope.Attachment{Hash: hash, Size: uint64(size)}, exists)
	case !exists:
		err = u.checkAnonymous(r, size)
	}
	if err == nil && !exists && u.Presigner != nil { // The bytes will not pass through here.
		err = u.charge(r, size)
	}
	target := wire.UploadTarget{OK: true, Exists: true}
	if err == nil && !exists {
		target, err = u.newTarget(r.Context(), hash, size, warrant != "")
	}
	if err != nil {
		return asRefusal(err)
	}
	reply(w, http.StatusOK, target)
	return nil
}

// readWarrant returns "" for a body that has none.
func readWarrant(body io.Reader) (string, error) {
	var warrant wire.Warrant
	if err := json.NewDecoder(io.LimitReader(body, wire.MaxRequestSize)).Decode(&warrant); err != nil && !errors.Is(err, io.EOF) {
		return "", wire.Refuse(wire.CodeBadWarrant, `the body is empty, or {"blobB64": ...} with the message that lists the file`)
	}
	return warrant.BlobB64, nil
}

// checkAnonymous spends the allowance for a presigned upload. Any other spends it when its bytes come, and is only told now whether they would fit.
func (u *Uploads) checkAnonymous(r *http.Request, size int64) error {
	refund, err := u.spendAllowance(r, size)
	if err == nil && u.Presigner == nil {
		err = refund()
	}
	return err
}

func (u *Uploads) newTarget(ctx context.Context, hash envelope.Hash, size int64, warranted bool) (target wire.UploadTarget, err error) {
	if u.Presigner != nil {
		target, err = u.Presigner.PresignPut(ctx, hash, size)
		target.OK = true
		return target, err
	}
	url := fmt.Sprintf("%s/upload?hash=%s&size=%d", u.HTTPURL, hash, size)
	if warranted {
		url += "&pass=" + u.pass(hash, size, u.Now().Add(passLife).Unix())
	}
	return wire.UploadTarget{OK: true, Method: http.MethodPost, URL: url, Headers: map[string]string{}}, nil
}

// pass shows that this process accepted a warrant for one file.
func (u *Uploads) pass(hash envelope.Hash, size, until int64) string {
	mac := hmac.New(sha256.New, u.passKey)
	_, _ = fmt.Fprintf(mac, "%s %d %d", hash, size, until) // Writing to a hash cannot fail.
	return fmt.Sprintf("%d.%x", until, mac.Sum(nil))
}

// checkPass reports whether the upload was warranted. A pass that is not valid is refused in a way that tells the sender to ask again.
func (u *Uploads) checkPass(r *http.Request, hash envelope.Hash, size int64) (warranted bool, err error) {
	pass := r.URL.Query().Get("pass")
	if pass == "" {
		return false, nil
	}
	untilText, _, _ := strings.Cut(pass, ".")
	until, _ := strconv.ParseInt(untilText, 10, 64) // What is no number does not match.
	if u.Now().Unix() > until || !hmac.Equal([]byte(pass), []byte(u.pass(hash, size, until))) {
		return false, wire.Refuse(wire.CodeBadUploadURL, "this upload URL has expired, or is for another file; ask /upload-url again")
	}
	return true, nil
}
