package cloud_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/localstack/template"
	"github.com/shine-dm/shinedm/web"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// These tests hold the parts of a deployment that the local stack does not run.

const root = "../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCloudFrontSendsTheChatsPolicy(t *testing.T) {
	stack, err := template.Load("test", nil)
	must(t, err)
	var headers struct {
		ResponseHeadersPolicyConfig struct {
			SecurityHeadersConfig struct {
				ContentSecurityPolicy struct{ ContentSecurityPolicy string }
			}
		}
	}
	must(t, stack.Properties("SiteHeaders", &headers))
	if got := headers.ResponseHeadersPolicyConfig.SecurityHeadersConfig.ContentSecurityPolicy.ContentSecurityPolicy; got != web.ContentSecurityPolicy {
		t.Errorf("template.yaml has\n%s\nand package web has\n%s", got, web.ContentSecurityPolicy)
	}
}

// stub writes down how it was called, and answers a query for an output with "the" and its name.
const stub = `#!/bin/sh
echo "${0##*/} $*" >>"${0%/*}/calls"
echo "$*" | sed -n "s/.*OutputKey=='\([A-Za-z]*\)'.*/the\1/p"
`

// deploy runs the script with stubs for its tools. Each ends with the shell commands in behaviour.
func deploy(t *testing.T, behaviour string, arguments ...string) (calls, output string, err error) {
	dir := t.TempDir()
	for _, name := range []string{"sam", "aws", "go", "curl", "sleep"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(stub+behaviour), 0o700))
	}
	script := exec.CommandContext(t.Context(), filepath.Join(root, "infra", "deploy-aws.sh"), arguments...)
	script.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "AWS_REGION=eu-west-1", "STACK=chat"}
	printed, err := script.CombinedOutput()
	written, _ := os.ReadFile(filepath.Join(dir, "calls")) // not there if nothing was called
	return string(written), string(printed), err
}

func TestDeployScriptInvitesOnlyToAClosedServerThatKeepsItsUsers(t *testing.T) {
	for info, want := range map[string]bool{
		`"registration":"closed","directory":""`:                         true,
		`"registration":"closed","directory":"solana"`:                   false,
		`"registration":"closed","directory":"solana","solanaPayer":"A"`: true,
		`"registration":"open","directory":""`:                           false,
	} {
		calls, output, err := deploy(t, "\ncase $* in *GetServerInfo*) echo '"+info+"';; esac\n", "--yes")
		invite := "admin invite first --server theServerUrl --table theTableName --bucket theFilesBucket"
		if err != nil || strings.Contains(calls, invite) != want {
			t.Errorf("%s: %v\n%s%s", info, err, calls, output)
		}
	}
}

func TestDeployScript(t *testing.T) {
	calls, output, err := deploy(t, "", "Registration=closed", "--yes", "Directory=")
	if err != nil || !strings.Contains(output, "theChatUrl") || !strings.Contains(output, "theServerUrl") {
		t.Fatalf("%v: %s", err, output)
	}
	wanted := []string{
		"sam build",
		`--stack-name chat --s3-prefix chat --region eu-west-1 --no-confirm-changeset --parameter-overrides Registration="closed" Directory=""` + "\n",
		"aws s3 cp web/static s3://theSiteBucket",
	}
	must(t, filepath.WalkDir(filepath.Join(root, "web", "static"), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			wanted = append(wanted, "--include *"+filepath.Ext(name)+" ")
		}
		return err
	}))
	for _, want := range wanted {
		if !strings.Contains(calls, want) {
			t.Errorf("no call has %q:\n%s", want, calls)
		}
	}
}

func TestDeployScriptRefusesAMisspeltParameter(t *testing.T) {
	calls, output, err := deploy(t, "", "Registraton=closed")
	if err == nil || calls != "" || !strings.Contains(output, "no parameter Registraton") {
		t.Errorf("%v: %s%s", err, output, calls)
	}
}

func TestADeclinedChangeLeavesTheChatAlone(t *testing.T) {
	calls, output, err := deploy(t, `case $* in *list-change-sets*) echo AVAILABLE ;; esac`)
	if err == nil || strings.Contains(calls, "s3 cp") || !strings.Contains(output, "was not applied") {
		t.Errorf("%v: %s%s", err, output, calls)
	}
}

func TestDeployFailsIfTheStackDoesNotAnswer(t *testing.T) {
	for _, address := range []string{"https://theEdgeDomain/healthz", "wss://theEdgeDomain/ws"} {
		_, output, err := deploy(t, `case $* in *`+address+`*) exit 22 ;; esac`)
		if err == nil || !strings.Contains(output, "aws logs tail theLogGroup") {
			t.Errorf("with %s down: %v: %s", address, err, output)
		}
	}
}
