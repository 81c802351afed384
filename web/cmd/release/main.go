// Command release prints the web chat's release.js, for a host that serves web/static as plain files.
package main

import (
	"log"
	"os"

	"github.com/shine-dm/shinedm/web"
)

func main() {
	if _, err := os.Stdout.Write(web.ReleaseScript()); err != nil {
		log.Fatal(err)
	}
}
