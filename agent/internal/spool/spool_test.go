package spool

import (
	"fmt"
	"strings"
	"testing"
)

func TestALongOutputKeepsItsHeadAndTail(t *testing.T) {
	folder := Folder(t.TempDir())
	writer := Writer{Folder: folder, Head: 1, Tail: 2}
	for n := range 1000 {
		writer.Line(fmt.Sprint(n, " ", strings.Repeat("x", 1000)))
	}
	writer.Line(strings.Repeat("y", 1<<20))
	writer.Line("the end")
	writer.Close()

	var all strings.Builder
	reader := Reader{Folder: folder}
	for lines := reader.Next(); lines != ""; lines = reader.Next() {
		all.WriteString(lines)
	}
	head, tail, _ := strings.Cut(all.String(), gap)
	if !strings.HasPrefix(head, "0 x") || !strings.Contains(tail, "\n999 x") || !strings.HasSuffix(tail, "\nthe end\n") || strings.Contains(tail, gap) {
		t.Errorf("it kept %.20q, a gap, and %.20q", head, tail)
	}
	if size := folder.Bytes(); size > 3*fileBytes {
		t.Errorf("it kept %d bytes", size)
	}
	if got := folder.Tail(100); got != "the end\n" {
		t.Errorf("its tail is %q", got)
	}
}
