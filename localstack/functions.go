package localstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/localstack/emulator"
	"github.com/shine-dm/shinedm/localstack/iam"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/proxy"
	"github.com/shine-dm/shinedm/localstack/template"
)

func (s *Stack) createFunctions(ctx context.Context) (err error) {
	dir := s.options.Functions
	if dir == "" {
		if dir, err = Build(ctx); err != nil {
			return err
		}
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	for _, id := range s.template.IDs(template.FunctionType) {
		if err := s.createFunction(id, dir); err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
	}
	return nil
}

func (s *Stack) createFunction(id, dir string) error {
	var p struct {
		CodeURI, Role       string
		Timeout, MemorySize int
		Environment         struct{ Variables map[string]any }
	}
	if err := s.template.Properties(id, &p); err != nil {
		return err
	}
	binary, err := exec.LookPath(filepath.Join(dir, path.Base(p.CodeURI)))
	if err != nil {
		return err
	}
	role, err := s.template.Find("AWS::IAM::Role", p.Role)
	if err != nil {
		return err
	}
	if s.roles[id], err = iam.Load(s.template, role); err != nil {
		return err
	}
	var variables []string
	for name, value := range p.Environment.Variables {
		local, err := s.localize(fmt.Sprint(value))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		variables = append(variables, name+"="+local)
	}
	s.functions[id] = lambda.New(lambda.Config{
		Name: id, Binary: binary, Output: s.options.Output, Observe: s.observeInvocation,
		Timeout: time.Duration(cmp.Or(p.Timeout, 3)) * time.Second, MemoryMB: cmp.Or(p.MemorySize, 128), // Lambda's defaults
		MaxInstances: cmp.Or(s.options.Instances, DefaultInstances),
		Env: func(i lambda.Instance) []string {
			return append(emulator.Env("http://"+s.back.Host(), proxy.AccessKey(i)), variables...)
		},
	})
	return nil
}

var (
	apiEndpoint = regexp.MustCompile(`^https://[\w-]+\.execute-api\.[\w.-]+`)
	secret      = regexp.MustCompile(`\{\{resolve:secretsmanager:([^}]*)\}\}`)
)

// localize points a variable that names API Gateway at the proxy, and fills a secret in.
// A secret whose name is an absolute path is that file, and any other has a fixed value.
func (s *Stack) localize(value string) (string, error) {
	value = apiEndpoint.ReplaceAllLiteralString(value, "http://"+s.back.Host())
	if name := secret.FindStringSubmatch(value); name != nil && filepath.IsAbs(name[1]) {
		content, err := os.ReadFile(name[1])
		return string(content), err
	}
	return secret.ReplaceAllLiteralString(value, strings.Repeat("localstk", 8)), nil
}

func (s *Stack) observeInvocation(i lambda.Invocation) {
	if i.Err != nil && !errors.Is(i.Err, lambda.ErrStopped) {
		s.log.Warn("an invocation failed", "function", i.Function, "why", i.Err)
	}
	if s.options.OnInvocation != nil {
		s.options.OnInvocation(i)
	}
}

// require fails as CloudFormation would if the function's role lacks one of the actions.
func (s *Stack) require(function, resource string, actions ...string) error {
	for _, action := range actions {
		if need := (iam.Need{Action: action, Resource: resource}); len(s.roles[function].Missing(need)) > 0 {
			return fmt.Errorf("its role in template.yaml does not allow %s", need)
		}
	}
	return nil
}
