// Package spool keeps a program's output on disk, within a bound, for readers in any process.
//
// The output is a row of numbered files of whole lines. The first and the last few stay.
package spool

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/skein-fleet/skein/internal/text"
)

const (
	fileBytes = 128 << 10
	// A line is cut to about lineBytes.
	lineBytes = 4 << 10
	gap       = "[some output was left out here]\n"
)

// Folder holds one program's output.
type Folder string

func (f Folder) path(number int) string { return filepath.Join(string(f), strconv.Itoa(number)) }

func (f Folder) numbers() (numbers []int) {
	entries, _ := os.ReadDir(string(f)) // There is none before the first line.
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Bytes is how much is kept.
func (f Folder) Bytes() (total int64) {
	for _, number := range f.numbers() {
		if info, err := os.Stat(f.path(number)); err == nil {
			total += info.Size()
		}
	}
	return total
}

// Tail returns the last whole lines that fit in limit bytes.
func (f Folder) Tail(limit int) string {
	var tail []byte
	for _, number := range slices.Backward(f.numbers()) {
		data, _ := os.ReadFile(f.path(number)) // The writer may have moved on.
		if tail = append(data, tail...); len(tail) > limit {
			_, tail, _ = bytes.Cut(tail[len(tail)-limit-1:], []byte("\n"))
			break
		}
	}
	return string(tail)
}

// Writer adds lines to a Folder. A full disk loses them, and never stops the program.
type Writer struct {
	Folder Folder
	// Head and Tail are how many files of 128 KiB stay at each end.
	Head, Tail int

	file         *os.File
	number, size int
}

// Line adds a line, which is masked already.
func (w *Writer) Line(line string) {
	line = text.Cut(line, lineBytes)
	if w.file == nil || w.size+len(line) >= fileBytes {
		w.turn()
	}
	written, err := w.file.WriteAt([]byte(line+"\n"), int64(w.size))
	if err == nil {
		w.size += written
	}
}

func (w *Writer) turn() {
	w.Close()
	numbers := w.Folder.numbers()
	if len(numbers) > 0 {
		w.number = slices.Max(numbers) + 1
	}
	for _, old := range numbers {
		if old >= w.Head && old <= w.number-w.Tail {
			_ = os.Remove(w.Folder.path(old))
		}
	}
	_ = os.MkdirAll(string(w.Folder), 0o700)
	w.file, _ = os.OpenFile(w.Folder.path(w.number), os.O_WRONLY|os.O_CREATE, 0o600)
}

// Close ends the present file.
func (w *Writer) Close() {
	_ = w.file.Close()
	w.file, w.size = nil, 0
}

// Reader reads a Folder from its start, as it grows.
type Reader struct {
	Folder Folder

	number int
	offset int64
}

// Next returns the next few whole lines, or nothing if there are none yet.
func (r *Reader) Next() string {
	for {
		// Listing comes first: a file is complete only if a later one was there before it was read.
		numbers := r.Folder.numbers()
		if lines := r.read(); lines != "" {
			r.offset += int64(len(lines))
			return lines
		}
		later := slices.IndexFunc(numbers, func(number int) bool { return number > r.number })
		if later < 0 {
			return ""
		}
		whole := numbers[later] == r.number+1 && slices.Contains(numbers, r.number)
		if r.number, r.offset = numbers[later], 0; !whole {
			return gap
		}
	}
}

func (r *Reader) read() string {
	file, err := os.Open(r.Folder.path(r.number))
	if err != nil {
		return ""
	}
	defer file.Close()
	buffer := make([]byte, 3*lineBytes)
	n, _ := file.ReadAt(buffer, r.offset) // It ends early at the end of the file.
	lines := string(buffer[:n])
	return lines[:strings.LastIndexByte(lines, '\n')+1]
}
