package check

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// fetch makes a request to one of the server's HTTP routes.
func (t *trial) fetch(method, route string, header object, body []byte) probe.Answer {
	answer, err := probe.Fetch(t.patiently(), method, string(t.http)+route, header, body)
	t.must(err)
	return answer
}

// post requires a POST to be answered with this status and these fields.
func (t *trial) post(route string, body []byte, status int, want object) object {
	answer := t.fetch("POST", route, nil, body)
	t.require(answer.Status == status, "POST %s was answered %d %.200q, want %d", route, answer.Status, answer.Body, status)
	t.expect(answer.JSON(), object{"ok": status == 200})
	t.expect(answer.JSON(), want)
	if status != 200 {
		expectFields[string](t, answer.JSON(), "message")
	}
	return answer.JSON()
}

func (t *trial) upload(size int) probe.File {
	f := probe.NewFile(size)
	t.must(t.http.Upload(t.patiently(), f))
	return f
}

func route(f probe.File) string { return "/f/" + f.Hash.String() }

// served requires a file to be there, byte for byte.
func (t *trial) served(f probe.File) {
	head, get := t.fetch("HEAD", route(f), nil, nil), t.fetch("GET", route(f), nil, nil)
	t.require(head.Status == 200 && get.Status == 200, "a stored file's HEAD is %d and its GET is %d", head.Status, get.Status)
	t.require(bytes.Equal(get.Body, f.Bytes), "GET gave %d bytes that are not the file's %d", len(get.Body), len(f.Bytes))
	kind := get.Header.Get("Content-Type")
	t.require(kind == "application/octet-stream", "a file's Content-Type is %.80q", kind)
}

func (t *trial) absent(f probe.File) {
	head, get := t.fetch("HEAD", route(f), nil, nil), t.fetch("GET", route(f), nil, nil)
	t.require(head.Status == 404 && get.Status == 404, "a missing file's HEAD is %d and its GET is %d", head.Status, get.Status)
}

// uploadTarget asks /upload-url about a new file, and returns a function that sends bytes there and gives the status.
func (t *trial) uploadTarget(f probe.File) func(content []byte) (int, error) {
	target := t.post("/upload-url"+f.Query(), nil, 200, object{"exists": false})
	expectFields[string](t, target, "method", "url")
	expectFields[map[string]any](t, target, "headers")
	return func(content []byte) (int, error) {
		answer, err := probe.Fetch(t.patiently(), target.Text("method"), target.Text("url"), target.Object("headers"), content)
		return answer.Status, err
	}
}

func (t *trial) uploadByURL(f probe.File) {
	status, err := t.uploadTarget(f)(f.Bytes)
	t.must(err)
	t.require(status/100 == 2, "the upload URL answered the right bytes with %d", status)
}

var fileCases = []Case{
	{Name: "a file that was never uploaded is 404", run: func(t *trial) {
		t.absent(probe.NewFile(32))
	}},
	{Name: "an uploaded file is served, and is not written twice", Ours: true, run: func(t *trial) {
		f := probe.NewFile(70_000)
		for _, existed := range []bool{false, true} {
			t.post("/upload"+f.Query(), f.Bytes, 200, object{"hash": f.Hash, "size": f.Size, "existed": existed})
			t.served(f)
		}
		t.post("/upload-url"+f.Query(), nil, 200, object{"exists": true})
		t.fetch("POST", "/upload"+f.Query(), nil, make([]byte, f.Size))
		t.served(f)
	}},
	{Name: "ranges work, a hash may end in =, and a file may be one byte", Ours: true, run: func(t *trial) {
		f := probe.NewFile(1000)
		t.post(fmt.Sprintf("/upload?hash=%s%%3D&size=%d", f.Hash, f.Size), f.Bytes, 200, object{"hash": f.Hash})
		part := t.fetch("GET", route(f)+"=", object{"Range": "bytes=10-19"}, nil)
		t.require(part.Status == 206 && bytes.Equal(part.Body, f.Bytes[10:20]), "a range of 10 was answered %d with %d bytes", part.Status, len(part.Body))
		t.served(t.upload(1))
	}},
	{Name: "an upload needs a well-formed hash and a size within the limit", Ours: true, run: func(t *trial) {
		f := probe.NewFile(32)
		hash := f.Hash.String()
		for _, path := range []string{"/upload", "/upload-url"} {
			for _, bad := range []string{"", hash[1:], hash + "A", "." + hash[1:]} {
				t.post(path+"?size=32&hash="+bad, f.Bytes, 400, object{"error": "BAD_HASH"})
			}
			for _, bad := range []string{"", "0", "-1", "many"} {
				t.post(path+"?hash="+hash+"&size="+bad, f.Bytes, 400, object{"error": "BAD_SIZE"})
			}
			t.post(fmt.Sprintf("%s?hash=%s&size=%d", path, hash, t.info.Number("maxFileSize")+1), f.Bytes, 413, object{"error": "TOO_LARGE"})
		}
		t.absent(f)
	}},
	{Name: "wrong, short or long content is refused and leaves nothing", Ours: true, run: func(t *trial) {
		f := probe.NewFile(500)
		t.post("/upload"+f.Query(), make([]byte, 500), 400, object{"error": "HASH_MISMATCH"})
		t.post("/upload"+f.Query(), f.Bytes[:499], 400, object{"error": "SIZE_MISMATCH"})
		t.post("/upload"+f.Query(), append(f.Bytes[:500:500], 0), 400, object{"error": "SIZE_MISMATCH"})
		t.absent(f)
	}},
	{Name: "an upload URL takes the right bytes and no others", Ours: true, run: func(t *trial) {
		f := probe.NewFile(500)
		send := t.uploadTarget(f)
		for _, wrong := range [][]byte{make([]byte, 500), f.Bytes[:499], append(f.Bytes[:500:500], 0)} {
			status, err := send(wrong)
			t.must(err)
			t.require(status/100 == 4, "the upload URL answered %d wrong bytes with %d", len(wrong), status)
			t.absent(f)
		}
		t.uploadByURL(f)
		t.served(f)
		t.apply(withFiles(t.message(t.couple()), f).Pair())
	}},
	{Name: "a file over 4 MiB goes by /upload, or else by the upload URL that its 413 points to", Ours: true, run: func(t *trial) {
		f := probe.NewFile(int(min(4<<20+1, t.info.Number("maxFileSize"))))
		if answer := t.fetch("POST", "/upload"+f.Query(), nil, f.Bytes); answer.Status != 200 {
			t.require(answer.Status == 413 && strings.Contains(answer.JSON().Text("message"), "/upload-url"),
				"/upload was answered %d %.200q", answer.Status, answer.Body)
			t.uploadByURL(f)
		}
		t.served(f)
	}},
	{Name: "a copy's attachments must be there, with their sizes", Ours: true, run: func(t *trial) {
		m, there, missing := t.message(t.couple()), t.upload(100), probe.NewFile(100)
		wrongSize := there
		wrongSize.Size++
		t.refused(t.anonymous(), withFiles(m, there, missing).Alone(), 422, "FILE_NOT_FOUND")
		t.refused(t.anonymous(), pair(withFiles(m, there).Incoming(), withFiles(m, missing).Outgoing()), 422, "FILE_NOT_FOUND")
		t.refused(t.anonymous(), withFiles(m, wrongSize).Pair(), 422, "FILE_SIZE_MISMATCH")
		t.refused(t.anonymous(), withFiles(m, there, wrongSize).Pair(), 422, "FILE_SIZE_MISMATCH")
		t.stored(m.To)
		t.must(t.http.Upload(t.patiently(), missing))
		m = withFiles(m, there, missing, there)
		t.apply(m.Pair())
		t.stored(m.To, m.Incoming())
	}},
	{Name: "the attachments of a copy that is not applied are not looked for", Ours: true, run: func(t *trial) {
		m, missing := t.message(t.couple()), probe.NewFile(100)
		edit := m.Edit("edited")
		t.apply(edit.Alone(), pair(withFiles(edit, missing).Incoming(), edit.Outgoing()))
		t.submit(withFiles(m, missing).Pair(), "stale")
		t.submit(withFiles(edit, missing).Pair(), "duplicate")
		t.apply(m.Delete(5))
		t.submit(withFiles(edit.Edit("again"), missing).Pair(), "deleted")
	}},
	{Name: "an edit swaps 12 files for 12 others, and files outlive their message", Ours: true, run: func(t *trial) {
		var files []probe.File
		for range 24 {
			files = append(files, t.upload(32))
		}
		m := withFiles(withBody(t.oldMessage(t.couple()), ""), files[:12]...)
		edit := withFiles(m.Edit("other files"), files[12:]...)
		t.apply(m.Pair(), edit.Pair())
		t.stored(m.To, edit.Incoming())
		t.apply(m.Delete(5))
		t.served(files[0])
		t.served(files[23])
	}},
}
