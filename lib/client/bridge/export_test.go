package bridge

import (
	"maps"
	"slices"
)

// Patterns lists the routes, as http.ServeMux spells them.
func Patterns() []string { return slices.Sorted(maps.Keys(new(Bridge).routes())) }
