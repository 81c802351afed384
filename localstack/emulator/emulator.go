// Package emulator provides DynamoDB, S3 and SQS on loopback: the emulator at
// $AWS_ENDPOINT_URL, or else a MiniStack process of its own. With the second,
// $LOCALSTACK_S3_SQS_URL names another emulator for S3 and SQS.
package emulator

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/localstack/internal/loopback"
	"github.com/shine-dm/shinedm/localstack/internal/project"
)

// What MiniStack and LocalStack take by default. They check the secret only in presigned URLs.
const (
	Region    = "us-east-1"
	Account   = "000000000000"
	AccessKey = "test"
	SecretKey = "test"
)

const startTimeout = 2 * time.Minute

//go:embed serve.py
var serveScript string

// Emulator is a running emulator.
type Emulator struct {
	url       string
	transport *http.Transport
	process   *exec.Cmd        // nil if someone else runs the emulator
	front     *loopback.Server // nil unless there are two
}

// Start returns an emulator that answers. One that it starts ends with this process at the latest.
func Start(ctx context.Context) (*Emulator, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	e := &Emulator{transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}}
	var err error
	if endpoint := strings.TrimSpace(os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		e.url, err = loopbackURL(endpoint)
	} else {
		err = e.startMiniStack(ctx)
	}
	if other := os.Getenv("LOCALSTACK_S3_SQS_URL"); other != "" && err == nil {
		if other, err = loopbackURL(other); err == nil {
			err = e.split(other)
		}
	}
	if err == nil {
		err = e.checkHealth(ctx)
	}
	if err != nil {
		e.Stop()
		return nil, err
	}
	return e, nil
}

// loopbackURL returns the endpoint with an IP address as its host, which makes the SDK name buckets in the path.
func loopbackURL(endpoint string) (string, error) {
	u, err := url.Parse(endpoint)
	if err == nil && u.Scheme == "http" && u.Port() != "" {
		if strings.EqualFold(u.Hostname(), "localhost") {
			return "http://127.0.0.1:" + u.Port(), nil
		}
		if ip, err := netip.ParseAddr(u.Hostname()); err == nil && ip.IsLoopback() {
			return "http://" + u.Host, nil
		}
	}
	return "", fmt.Errorf("the emulator's endpoint is %q: name one on loopback, such as http://127.0.0.1:4566, or unset AWS_ENDPOINT_URL", endpoint)
}

func (e *Emulator) startMiniStack(ctx context.Context) error {
	root, err := project.Root()
	if err != nil {
		return err
	}
	bin := filepath.Join(root, ".tools", "venv", "bin")
	if _, err := os.Stat(filepath.Join(bin, "ministack")); err != nil {
		return fmt.Errorf("MiniStack is not in %s: run `make test` or `make stack`, which install it", bin)
	}

	cmd := exec.Command(filepath.Join(bin, "python"), "-I", "-c", serveScript)
	// Nothing of the caller's environment, so that it sees no real credentials or settings.
	cmd.Env = []string{"MINISTACK_HOST=127.0.0.1", "IOT_MTLS_ENABLED=0", "SFTP_ENABLED=0", "LOG_LEVEL=ERROR"}
	cmd.Stderr = os.Stderr
	if _, err := cmd.StdinPipe(); err != nil { // held open by cmd; the script exits when it closes
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting MiniStack: %w", err)
	}
	e.process = cmd

	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	port, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return fmt.Errorf("MiniStack did not start: %w", cmp.Or(ctx.Err(), err))
	}
	e.url = "http://127.0.0.1:" + strings.TrimSpace(port)
	return nil
}

func (e *Emulator) checkHealth(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url+"/_localstack/health", nil)
	if err != nil {
		return err
	}
	resp, err := e.transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("no emulator answers at %s: %w", e.url, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s: is it MiniStack or LocalStack?", req.URL, resp.Status)
	}
	return nil
}

// URL returns the emulator's endpoint.
func (e *Emulator) URL() string { return e.url }

// Config returns SDK settings that reach the emulator and nothing else.
func (e *Emulator) Config() aws.Config {
	return aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String(e.url),
		Credentials:  credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
		HTTPClient:   cloud.SDKClient{Transport: e.transport},
	}
}

// Env returns the same settings as environment variables, for another process.
func (e *Emulator) Env() []string { return Env(e.url, AccessKey) }

// Env returns the variables that point the SDK at an endpoint with a dummy key.
func Env(endpoint, accessKey string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Stop closes the connections of Config's client, and ends the emulator if Start started it.
func (e *Emulator) Stop() {
	if e.front != nil {
		e.front.Close()
	}
	e.transport.CloseIdleConnections()
	if e.process != nil {
		_ = e.process.Process.Kill() // its data is in memory only
		_ = e.process.Wait()
	}
}
