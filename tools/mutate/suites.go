package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

type goPackage struct {
	Dir, Name                          string
	GoFiles, TestGoFiles, XTestGoFiles []string
}

func listPackages(patterns ...string) (packages []goPackage, err error) {
	out, err := exec.Command("go", append([]string{"list", "-json"}, patterns...)...).Output()
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p goPackage
		err = decoder.Decode(&p)
		packages = append(packages, p)
	}
	return packages, err
}

// switchFile is added to each package.
const switchFile = `package %s

import "os"
import "strconv"

var plantedID, plantedErr = strconv.Atoi(os.Getenv("SKEIN_MUTANT"))

func planted(id int) bool { return id == plantedID && plantedErr == nil }
`

// suite is a test program with its arguments.
type suite struct {
	dir  string
	args []string
}

// build compiles the tests over the planted files, and returns them, quickest first.
func build(dir string, packages []goPackage, sample []mutant) (suites []suite, err error) {
	files := map[string][]byte{}
	program := filepath.Join(dir, "simulation.test")
	programs := map[string]string{program: simulation}
	for _, p := range packages {
		files[filepath.Join(p.Dir, "planted.go")] = fmt.Appendf(nil, switchFile, p.Name)
		if len(p.TestGoFiles)+len(p.XTestGoFiles) > 0 {
			own := filepath.Join(dir, strconv.Itoa(len(suites))+".test")
			programs[own], suites = p.Dir, append(suites, suite{p.Dir, []string{own}})
		}
	}
	for _, m := range sample {
		source, err := os.ReadFile(m.path)
		if err != nil {
			return nil, err
		}
		files[m.path] = plant(m.path, source, sample)
	}
	if err := writeOverlay(dir, files); err != nil {
		return nil, err
	}
	for to, from := range programs {
		if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), "-o", to, from).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("compile the tests of %s: %w\n%s", from, err, out)
		}
	}
	return append(suites,
		suite{simulation, []string{program, "-test.run=Scenarios"}},
		suite{simulation, []string{program, "-test.skip=Scenarios", "-seeds=" + strconv.Itoa(*seeds)}},
	), nil
}

func writeOverlay(dir string, files map[string][]byte) error {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, content := range files {
		overlay.Replace[path] = filepath.Join(dir, strconv.Itoa(len(overlay.Replace))+".go")
		if err := os.WriteFile(overlay.Replace[path], content, 0o600); err != nil {
			return err
		}
	}
	data, err := json.Marshal(overlay)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "overlay.json"), data, 0o600)
}

type outcome string

const (
	killed   outcome = "killed"
	hung     outcome = "hung"
	survived outcome = "survived"
)

// try runs the suites with one bug switched on, until one fails.
func try(suites []suite, id string) outcome {
	for _, s := range suites {
		// A planted bug may allocate without end.
		cmd := exec.Command("sh", slices.Concat([]string{"-c", `ulimit -v 4000000; exec "$@"`, "sh"}, s.args, []string{"-test.failfast", "-test.timeout=3m"})...)
		cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "SKEIN_MUTANT="+id, "GOMAXPROCS=1")
		if out, err := cmd.CombinedOutput(); bytes.Contains(out, []byte("panic: test timed out")) {
			return hung
		} else if err != nil {
			return killed
		}
	}
	return survived
}
