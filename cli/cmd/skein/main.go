// Command skein is the operator's command for a Skein cluster.
package main

import (
	"os"

	"github.com/skein-fleet/skein/cli/internal/command"
)

func main() { os.Exit(command.Main()) }
