// Package template reads template.yaml as CloudFormation would: it checks parameters,
// applies conditions and SAM's globals, and evaluates the intrinsic functions.
package template

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/shine-dm/shinedm/localstack/emulator"
	"github.com/shine-dm/shinedm/localstack/internal/project"
)

// FunctionType is the type of a function's resource.
const FunctionType = "AWS::Serverless::Function"

// Template is a template with its parameters set. It is not safe for concurrent use.
type Template struct {
	document
	// values holds what Ref and GetAtt give, under "Name" and "Name.Attribute".
	values map[string]any
}

type document struct {
	Parameters map[string]parameter
	Conditions map[string]any
	Globals    struct{ Function map[string]any }
	Resources  map[string]resource
}

type resource struct {
	Type       string
	Condition  string
	DependsOn  any
	Properties map[string]any
}

// Load reads the source tree's template.yaml for a stack of this name.
func Load(stackName string, parameters map[string]string) (*Template, error) {
	root, err := project.Root()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(root, "template.yaml"))
	if err != nil {
		return nil, err
	}
	return Parse(text, stackName, parameters)
}

// Parse is Load for a template's text.
func Parse(text []byte, stackName string, parameters map[string]string) (*Template, error) {
	var node yaml.Node
	if err := yaml.Unmarshal(text, &node); err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	expandShortForms(&node)
	var tree any
	if err := node.Decode(&tree); err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	t := &Template{values: map[string]any{
		"AWS::AccountId": emulator.Account,
		"AWS::Region":    emulator.Region,
		"AWS::Partition": "aws",
		"AWS::URLSuffix": "amazonaws.com",
		"AWS::StackName": stackName,
		"AWS::StackId":   ARN("cloudformation", "stack/"+stackName+"/00000000-0000-4000-8000-000000000000"),
		"AWS::NoValue":   nil,
	}}
	if err := convert(tree, &t.document); err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	if err := t.setParameters(parameters); err != nil {
		return nil, err
	}
	for id, r := range t.Resources {
		if r.Condition != "" {
			wanted, err := t.condition(r.Condition)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", id, err)
			}
			if !wanted {
				delete(t.Resources, id)
				continue
			}
		}
		if r.Type == FunctionType {
			r.Properties = merge(t.Globals.Function, r.Properties)
			t.Resources[id] = r
		}
		t.values[id] = stackName + "-" + strings.ToLower(id)
	}
	return t, nil
}

// ARN names a resource of the emulator's region and account.
func ARN(service, resource string) string {
	return strings.Join([]string{"arn:aws", service, emulator.Region, emulator.Account, resource}, ":")
}

// IDs returns the logical ids of the resources of one type, sorted.
func (t *Template) IDs(resourceType string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Resources)), func(id string) bool {
		return t.Resources[id].Type != resourceType
	})
}

// Ref returns a parameter's value or a resource's name. Until Set says otherwise,
// that name is made of the stack's name and the logical id.
func (t *Template) Ref(name string) string { return fmt.Sprint(t.values[name]) }

// Find returns the logical id of the resource of one type whose Ref or Arn is value.
func (t *Template) Find(resourceType, value string) (string, error) {
	for _, id := range t.IDs(resourceType) {
		if arn, _ := t.lookUp(id + ".Arn"); value == arn || value == t.Ref(id) {
			return id, nil
		}
	}
	return "", fmt.Errorf("%s is no %s of the template", value, resourceType)
}

// Set gives "Id" or "Id.Attribute" its value. An attribute that was never set evaluates to its own name.
func (t *Template) Set(name, value string) { t.values[name] = value }

// Properties evaluates a resource's properties and decodes them as JSON would.
func (t *Template) Properties(id string, into any) error {
	properties, err := t.evaluate(t.Resources[id].Properties)
	if err == nil {
		err = convert(properties, into)
	}
	if err != nil {
		return fmt.Errorf("the template's %s: %w", id, err)
	}
	return nil
}

// List is a property that is one string or a list of them.
type List []string

// UnmarshalJSON takes either form.
func (l *List) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// convert keeps numbers as json.Number, so that they print as they were written.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// expandShortForms turns each `!Name x` into `{"Fn::Name": x}`.
func expandShortForms(node *yaml.Node) {
	for _, child := range node.Content {
		expandShortForms(child)
	}
	if node.Tag == "!!timestamp" { // a policy's Version
		node.Tag = "!!str"
	}
	name, isShortForm := strings.CutPrefix(node.Tag, "!")
	if !isShortForm || strings.HasPrefix(name, "!") {
		return
	}
	if name != "Ref" && name != "Condition" {
		name = "Fn::" + name
	}
	argument := *node
	argument.Tag = ""
	*node = yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, &argument}}
}

// merge lays own over global as SAM does: maps are merged, lists joined, and the rest replaced.
func merge(global, own map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, global)
	for key, value := range own {
		switch v := value.(type) {
		case map[string]any:
			if g, ok := global[key].(map[string]any); ok && !isIntrinsic(g) && !isIntrinsic(v) {
				value = merge(g, v)
			}
		case []any:
			if g, ok := global[key].([]any); ok {
				value = slices.Concat(g, v)
			}
		}
		merged[key] = value
	}
	return merged
}
