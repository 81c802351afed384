package wire

// Warrant is the optional body of POST /upload-url: a signed message that lists the file.
type Warrant struct {
	BlobB64 string `json:"blobB64"`
}

// UploadTarget answers POST /upload-url: where to send a file's bytes, unless it Exists.
type UploadTarget struct {
	OK      bool              `json:"ok"`
	Exists  bool              `json:"exists"`
	Method  string            `json:"method,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitzero"`
}

// MissingFile is an UploadTarget that names its file.
type MissingFile struct {
	Hash string `json:"hash"`
	UploadTarget
}
