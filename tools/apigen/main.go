// Command apigen writes the OpenAPI document, the JSON Schema and the manifest
// reference from the API's Go types and their comments.
//
// Its one argument is the repository's root.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: apigen ROOT")
		os.Exit(1)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "apigen:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	files, err := generate(root)
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(root, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content of each file by its path under root.
func generate(root string) (map[string][]byte, error) {
	src, err := readSource(filepath.Join(root, "pkg/api/v1"), filepath.Join(root, "pkg/api/host"))
	if err != nil {
		return nil, err
	}
	api, apiErr := json.MarshalIndent(openAPI(src), "", " ")
	editor, editorErr := json.MarshalIndent(editorSchema(src), "", " ")
	return map[string][]byte{
		"internal/schema/openapi.json":     append(api, '\n'),
		"docs/reference/skein.schema.json": append(editor, '\n'),
		"docs/reference/manifests.md":      reference(src),
	}, errors.Join(apiErr, editorErr)
}
