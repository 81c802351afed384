package released

import (
	"bytes"
	"go/token"
	"go/types"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"github.com/shine-dm/shinedm/e2e/rig"
)

func loadPublic(t *testing.T, source string) []*packages.Package {
	config := &packages.Config{Dir: source, Mode: packages.NeedName | packages.NeedTypes, BuildFlags: []string{"-buildvcs=false"}}
	public, err := packages.Load(config, "./lib/client", "./lib/client/sqlitestore", "./lib/envelope", "./lib/e2ee")
	rig.Must(t, err)
	if packages.PrintErrors(public) > 0 || len(public) != 4 {
		t.Fatal("the public packages did not load")
	}
	return public
}

func TestTheGoAPIHasOnlyGrown(t *testing.T) {
	t.Parallel()
	for _, p := range loadPublic(t, rig.Root()) {
		released, err := gcexportdata.Read(bytes.NewReader(read(t, p.Name+".api")), token.NewFileSet(), map[string]*types.Package{}, p.PkgPath)
		rig.Must(t, err)
		for _, change := range apidiff.Changes(released, p.Types).Changes {
			if !change.Compatible {
				t.Errorf("%s: %s", p.Name, change.Message)
			}
		}
	}
}
