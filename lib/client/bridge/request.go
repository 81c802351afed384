package bridge

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// MaxRequestSize is the most bytes that a request's body may have, files included.
const MaxRequestSize = 32 << 20

// request is a message to send, in any of its three forms.
type request struct {
	To      names  `json:"to"`
	Text    string `json:"text"`
	ReplyTo string `json:"replyTo"`
	Files   []struct {
		Name string `json:"name"`
		Data []byte `json:"data"`
	} `json:"files"`
	parts []fs.File
}

// names is a list of users. In JSON it may also be one string.
type names []string

func (n *names) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte(`"`)) {
		*n = make(names, 1)
		return json.Unmarshal(text, &(*n)[0])
	}
	return json.Unmarshal(text, (*[]string)(n))
}

// readRequest takes any body that is neither JSON nor multipart as the text itself, because that is what curl -d sends.
func readRequest(r *http.Request) (draft client.Draft, to []string, err error) {
	var req request
	switch kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind {
	case "application/json":
		err = readJSON(r.Body, &req, true)
	case "multipart/form-data":
		err = req.readParts(r)
	default:
		req.Text, err = form.ReadText("the message", r.Body)
	}
	for _, file := range req.Files {
		req.parts = append(req.parts, newMemoryFile(file.Name, file.Data))
	}
	to = form.Recipients(append([]string{r.PathValue("to")}, req.To...)...)
	return client.Draft{Text: req.Text, ReplyTo: req.ReplyTo, Files: req.parts}, to, asRefusal(err)
}

// asRefusal gives a failure to read a request its status.
func asRefusal(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err == nil || tooLarge {
		return err
	}
	if errors.Is(err, form.ErrTooLong) {
		return withStatus{http.StatusRequestEntityTooLarge, err}
	}
	return withStatus{http.StatusBadRequest, err}
}

// readJSON refuses unknown fields if strict is set, so that a misspelt one is not lost in silence.
func readJSON(body io.Reader, into any, strict bool) error {
	text, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	if !utf8.Valid(text) {
		return errors.New("the JSON is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("reading the JSON: %w", err)
	}
	if decoder.More() {
		return errors.New("the JSON has more than one value; send one message in each request")
	}
	return nil
}

func (req *request) readParts(r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil {
		return err
	}
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil { // A form that was cut short gives a wrapped one.
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the form: %w", err)
		}
		if part.FileName() != "" {
			if len(req.parts) == envelope.MaxAttachments {
				return fmt.Errorf("a message takes at most %d files", envelope.MaxAttachments)
			}
			content, err := io.ReadAll(part)
			if err != nil {
				return fmt.Errorf("reading %.80q: %w", part.FileName(), err)
			}
			req.parts = append(req.parts, newMemoryFile(part.FileName(), content))
			continue
		}
		value, err := form.ReadText(fmt.Sprintf("the field %.40q", part.FormName()), part)
		switch name := part.FormName(); {
		case err != nil:
			return err
		case name == "to":
			req.To = append(req.To, value)
		case name == "text" && req.Text == "":
			req.Text = value
		case name == "replyTo" && req.ReplyTo == "":
			req.ReplyTo = value
		default:
			return fmt.Errorf("the field %.40q is unknown or repeated; a form has to, text, replyTo and files", name)
		}
	}
}

// memoryFile is an fs.File, and its own fs.FileInfo.
type memoryFile struct {
	*bytes.Reader
	name string
}

func newMemoryFile(name string, content []byte) memoryFile {
	if name == "" {
		name = "file"
	}
	return memoryFile{bytes.NewReader(content), name}
}

func (f memoryFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f memoryFile) Name() string               { return f.name }
func (memoryFile) Close() error                 { return nil }
func (memoryFile) Mode() fs.FileMode            { return 0 }
func (memoryFile) ModTime() time.Time           { return time.Time{} }
func (memoryFile) IsDir() bool                  { return false }
func (memoryFile) Sys() any                     { return nil }
