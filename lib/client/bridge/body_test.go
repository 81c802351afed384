package bridge_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/lib/client/bridge"
)

const (
	asForm  = "application/x-www-form-urlencoded"
	asParts = "multipart/form-data; boundary=b"
)

// part is a whole multipart body with one part.
func part(headers, content string) string {
	return "--b\r\nContent-Disposition: form-data; " + headers + "\r\n\r\n" + content + "\r\n--b--\r\n"
}

func packed[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var out bytes.Buffer
	writer := newWriter(&out)
	must(io.WriteString(writer, text))
	must(0, writer.Close())
	return out.String()
}

func TestWhatARequestDeclaresIsHonoured(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	var want []string
	for _, row := range []struct{ contentType, encoding, body, text string }{
		{"text/plain; charset=utf-16le", "", "\x21\x04\x31\x04\x3e\x04\x39\x04", "Сбой"},
		{"text/plain; charset=UTF-16", "", "\xfe\xff\x04\x21", "С"},
		{`Text/Plain; Charset="windows-1251"`, "", "\xd1\xe1\xee\xe9", "Сбой"},
		{"text/plain; charset=ISO-8859-1", "", "T\xfcr", "Tür"},
		{"text/plain; charset=Shift_JIS", "", "\x8f\xe1\x8a\x51", "障害"},
		{"", "", "no type", "no type"},
		{"text/plain", "", "text=stays", "text=stays"},
		{"text/plain", "gzip", packed(gzip.NewWriter, "gzipped"), "gzipped"},
		{"application/json", "deflate", packed(zlib.NewWriter, `{"text":"deflated"}`), "deflated"},
		{"application/json; charset=iso-8859-1", "", "{\"text\":\"T\xfcr\"}", "Tür"},
		{"application/json", "", "\xff\xfe{\x00\"\x00T\x00e\x00x\x00t\x00\"\x00:\x00\"\x00\x21\x04\"\x00}\x00", "С"},
		{"application/json", "", `{"text":"cut \ud83d","files":[{"name":"a","data":"YW\nI=\n"}]}`, "cut \ufffd"},
		{"application/json", "", `{"version":"1.0","title":"Disk","message":"full","type":"failure",` +
			`"attachments":[{"filename":"a","base64":"YQ==","mimetype":"text/plain"}]}`, "[FAILURE] Disk\nfull"},
		{asForm, "", "text=T%C3%BCr+2+offen", "Tür 2 offen"},
		{asForm, "", "version=1.0&title=&message=a%0D%0Ab;c&type=info", "a\nb;c"},
		{asForm + "; charset=ISO-8859-1", "", "text=T%FCr", "Tür"},
		{asForm + "; charset=ISO-8859-1", "", "text=T\xfcr", "Tür"},
		{asForm, "", "a+b=100% & more", "a+b=100% & more"},
		{asForm, "", "load=5&disk=90", "load=5&disk=90"},
		{asForm, "", "text=100% done", "text=100% done"},
		{asForm, "", "see https://a.example/?a=1&text=2", "see https://a.example/?a=1&text=2"},
		{asParts, "", part("name=text\r\nContent-Type: text/plain; charset=koi8-r", "\xf3\xc2\xcf\xca"), "Сбой"},
		{asParts, "", part("name=text\r\nContent-Transfer-Encoding: base64", "VMO8cg=="), "Tür"},
		{asParts, "", part("name=text\r\nContent-Transfer-Encoding: quoted-printable", "T=C3=BCr"), "Tür"},
		{asParts, "", "--b\r\nContent-Disposition: form-data; name=f; filename=\"\"\r\n\r\n\r\n" + part("name=text", "no file"), "no file"},
	} {
		w.ask(200, "", "POST /send/bob", row.body, "Content-Type", row.contentType, "Content-Encoding", row.encoding)
		want = append(want, row.text)
	}
	w.wantTexts(want...)
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	for _, row := range []struct {
		contentType, encoding, body string
		status                      int
		says                        string
	}{
		{"text/plain; charset=ebcdic", "", "a", 415, "ebcdic"},
		{"application/json; charset=iso-2022-kr", "", "{}", 415, "iso-2022-kr"},
		{"text/plain; charset", "", "a", 415, "Content-Type"},
		{"multipart/mixed; boundary=b", "", part("name=text", "a"), 415, "multipart/mixed"},
		{asParts, "", part("name=text\r\nContent-Transfer-Encoding: x-uuencode", "a"), 415, "x-uuencode"},
		{"text/plain", "br", "a", 415, `\"br\"`},
		{"text/plain", "gzip", "this is not packed", 400, "gzip"},
		{"text/plain", "gzip", packed(gzip.NewWriter, "cut short")[:20], 400, "unexpected EOF"},
		{"application/json", "gzip", packed(gzip.NewWriter, strings.Repeat(" ", bridge.MaxRequestSize+1)), 413, "32 MiB"},
		{"text/plain; charset=utf-16le", "", "odd", 400, "not utf-16le"},
		{"text/plain; charset=shift_jis", "", "\x8f", 400, "not shift_jis"},
		{asForm, "", "text=T%FCr", 400, "not UTF-8"},
		{asForm, "", "text=a&priority=5", 400, "priority"},
		{asForm, "", "text=a&text=b", 400, "repeated"},
		{asForm, "", "text=a&message=b", 400, "either"},
		{"application/json", "", `{"text":5}`, 400, "/text"},
	} {
		w.ask(row.status, row.says, "POST /send/bob", row.body, "Content-Type", row.contentType, "Content-Encoding", row.encoding)
	}
	w.wantTexts()
}

func TestAnAlertPassesASlowUpload(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	slow := must(net.Dial("tcp", strings.TrimPrefix(w.url, "http://")))
	defer slow.Close()
	upload := part("name=f; filename=f", strings.Repeat("x", 1<<20))
	must(fmt.Fprintf(slow, "POST /send/bob HTTP/1.1\r\nHost: b\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: %s\r\nContent-Length: %d\r\n\r\n%s", token, asParts, len(upload), upload[:1<<19]))
	w.ask(200, "sent", "POST /send/bob", "alert")
	must(io.WriteString(slow, upload[1<<19:]))
	if status := string(must(io.ReadAll(io.LimitReader(slow, 12)))); status != "HTTP/1.1 200" {
		t.Errorf("the upload got %q", status)
	}
	w.wantTexts("alert", "")
	w.ask(200, strings.Repeat("x", 1<<20), "GET /files/"+w.history()[1].ShortID()+"/0", "")
}
