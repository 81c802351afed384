package bridge

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// request is a message, in whichever form it came.
type request struct {
	To      names      `json:"to"`
	Text    string     `json:"text"`
	ReplyTo string     `json:"replyTo"`
	Files   []sentFile `json:"files"`

	// The rest are Apprise's names.
	Title       string `json:"title"`
	Message     string `json:"message"`
	Type        string `json:"type"`
	Version     string `json:"version"`
	Attachments []struct {
		Filename string `json:"filename"`
		Base64   []byte `json:"base64"`
		Mimetype string `json:"mimetype"`
	} `json:"attachments"`
}

type sentFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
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

// readDraft returns the message in a body, and the recipients that the body names.
func readDraft(content body) (draft client.Draft, to []string, err error) {
	var req request
	if err := req.read(content); err != nil {
		return draft, nil, asRefusal(err)
	}
	if req.Text != "" && req.Message != "" {
		return draft, nil, badRequest(`give either "text" or "message"`)
	}
	draft = client.Draft{Text: req.wholeText(), ReplyTo: req.ReplyTo}
	for _, file := range req.Files {
		draft.Files = append(draft.Files, newMemoryFile(file.Name, file.Data))
	}
	for _, file := range req.Attachments {
		draft.Files = append(draft.Files, newMemoryFile(file.Filename, file.Base64))
	}
	return draft, req.To, nil
}

// wholeText puts a title on a line of its own, and any type but the ordinary one in front.
func (req *request) wholeText() string {
	lines := slices.DeleteFunc([]string{req.Title, req.Text, req.Message}, func(line string) bool { return line == "" })
	text := strings.Join(lines, "\n")
	if req.Type == "" || req.Type == "info" {
		return text
	}
	return fmt.Sprintf("[%s] %s", strings.ToUpper(req.Type), text)
}

func (req *request) read(content body) (err error) {
	switch {
	case content.mediaType == "application/json":
		return content.readJSON(req, true)
	case content.mediaType == "application/x-www-form-urlencoded":
		return req.readEncoded(content)
	case content.mediaType == "multipart/form-data":
		return req.readParts(content)
	case strings.HasPrefix(content.mediaType, "multipart/"):
		return unsupported("the Content-Type %.40q is not supported; use multipart/form-data", content.mediaType)
	}
	req.Text, err = form.ReadTextIn("the message", content, content.params["charset"])
	return err
}

// readEncoded reads a form, or else the text itself, since curl -d and wget call any text a form.
func (req *request) readEncoded(content body) error {
	charset := content.params["charset"]
	typed, err := form.ReadTextIn("the message", content, charset)
	if err != nil {
		return err
	}
	fields, isForm := parseForm(typed)
	if !isForm {
		req.Text = typed
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		for _, value := range fields[name] {
			if err := req.setField(name, strings.NewReader(value), charsetOfFields(typed, charset)); err != nil {
				return err
			}
		}
	}
	return nil
}

// charsetOfFields is the declared one for a form that is all escaped. Any other has been converted already.
func charsetOfFields(whole, declared string) string {
	if strings.ContainsFunc(whole, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return ""
	}
	return declared
}

// parseForm reports whether text is NAME=VALUE pairs, properly escaped, of which one holds a message.
func parseForm(text string) (fields url.Values, isForm bool) {
	for pair := range strings.SplitSeq(text, "&") {
		name, _, hasValue := strings.Cut(pair, "=")
		if !hasValue || strings.ContainsAny(name, " \n") {
			return nil, false
		}
	}
	fields, err := url.ParseQuery(strings.ReplaceAll(text, ";", "%3B"))
	return fields, err == nil && (fields.Has("text") || fields.Has("message"))
}

func unknownField(name string) error {
	return fmt.Errorf("unknown field %.40q; a message has to, text, title, replyTo and files", name)
}

// setField takes one field of either kind of form.
func (req *request) setField(name string, content io.Reader, charset string) error {
	value, err := form.ReadTextIn(fmt.Sprintf("the field %.40q", name), content, charset)
	if err != nil {
		return err
	}
	if name == "to" {
		req.To = append(req.To, value)
		return nil
	}
	field := map[string]*string{
		"text": &req.Text, "replyTo": &req.ReplyTo,
		"title": &req.Title, "message": &req.Message, "type": &req.Type, "version": &req.Version,
	}[name]
	if field == nil {
		return unknownField(name)
	}
	if *field != "" {
		return fmt.Errorf("the field %q is repeated", name)
	}
	*field = value
	return nil
}

func (req *request) readParts(content body) error {
	parts := multipart.NewReader(content, content.params["boundary"])
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil { // A form that was cut short gives a wrapped one.
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the form: %w", err)
		}
		if err := req.readPart(part, content.params["charset"]); err != nil {
			return err
		}
	}
}

func (req *request) readPart(part *multipart.Part, formCharset string) error {
	content, err := transferDecoded(part)
	if err != nil {
		return err
	}
	_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	if _, isFile := disposition["filename"]; isFile {
		return req.addFile(part.FileName(), content)
	}
	_, params, err := parseContentType(part.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	return req.setField(part.FormName(), content, cmp.Or(params["charset"], formCharset))
}

// transferDecoded undoes a part's Content-Transfer-Encoding. Package multipart has undone quoted-printable already.
func transferDecoded(part *multipart.Part) (io.Reader, error) {
	declared := part.Header.Get("Content-Transfer-Encoding")
	switch strings.ToLower(declared) {
	case "", "7bit", "8bit", "binary":
		return part, nil
	case "base64":
		return base64.NewDecoder(base64.StdEncoding, part), nil
	}
	return nil, unsupported("the Content-Transfer-Encoding %.40q is not supported", declared)
}

func (req *request) addFile(name string, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return fmt.Errorf("reading %.80q: %w", name, err)
	}
	if name == "" && len(data) == 0 { // A browser sends this for a file that was not chosen.
		return nil
	}
	if len(req.Files) == envelope.MaxAttachments {
		return fmt.Errorf("a message takes at most %d files", envelope.MaxAttachments)
	}
	req.Files = append(req.Files, sentFile{name, data})
	return nil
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
