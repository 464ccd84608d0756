package cloudinit

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/text"
)

const (
	// maxDescription is what a server keeps of a message.
	maxDescription = 600
	maxException   = 160
	// tailBytes is how much of the output is looked at.
	tailBytes = 256 << 10
)

var (
	stageStart = regexp.MustCompile(`^Cloud-init v\. \S+ running '`)
	// ownWords are cloud-init's. They follow a script's on the same line if those lack a line end.
	ownWords = regexp.MustCompile(`(^Cloud-init v\. |^ci-info: |\d{4}-\d\d-\d\d [\d:,]+ - \S+\.py\[[A-Z]+\]: ).*`)
)

// Describe says what failed, and ends with the last lines that it printed. clean hides secrets.
func (f Failure) Describe(root string, clean func(string) string) string {
	what := "cloud-init was ended before the user data had run to its end"
	if f.Module != "" {
		what = "cloud-init's " + f.Module + " failed" + f.exception(root, clean)
	}
	lines := f.lastLines(clean(readTail(filepath.Join(root, outputFile))))
	if lines == "" {
		return what + "; it printed nothing"
	}
	what += "; its last lines: "
	if room := maxDescription - len(what); len(lines) > room {
		lines = "…" + strings.ToValidUTF8(lines[len(lines)-room+len("…"):], "")
	}
	return what + lines
}

// exception is empty after a reboot.
func (f Failure) exception(root string, clean func(string) string) string {
	for _, s := range readStages(root) {
		for _, recorded := range s.Errors {
			if module, exception := split(recorded); module == f.Module {
				return " with " + text.Line(clean(exception), maxException)
			}
		}
	}
	return ""
}

// lastLines is what the stage printed up to the module's failure, on one line.
func (f Failure) lastLines(output string) string {
	lines := strings.Split(output, "\n")
	for i, line := range slices.Backward(lines) {
		if f.Module != "" && strings.Contains(strings.ReplaceAll(line, "-", "_"), "]: Running module "+f.Module+" ") {
			lines = lines[:i+1]
			break
		}
	}
	var printed []string
	for _, line := range lines {
		if stageStart.MatchString(line) {
			printed = nil
		} else if line = text.Line(ownWords.ReplaceAllString(line, ""), tailBytes); line != "" {
			printed = append(printed, line)
		}
	}
	return strings.Join(printed, " | ")
}

// readTail starts at a whole line, since a part of a secret cannot be masked.
func readTail(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, tooShort := file.Seek(-tailBytes, io.SeekEnd)
	data, _ := io.ReadAll(io.LimitReader(file, tailBytes)) // What was read is better than nothing.
	if tooShort != nil {
		return string(data)
	}
	_, rest, _ := strings.Cut(string(data), "\n")
	return rest
}
