package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"testing"
)

func TestEveryBugIsFoundAndAllCanBePlantedTogether(t *testing.T) {
	source := []byte(`package p

const big = 2 > 1

func f(a, b int) (n int) {
	if a < b && b != 0 {
		n++
	}
	c := n
	return c
}

func planted(int) bool { return false }
`)
	found, err := mutants("p/p.go", source)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range found {
		got = append(got, m.what)
	}
	if want := []string{"!(a < b && b != 0)", "(a < b) || (b != 0)", "(a) <= (b)", "(b) == (0)", "drop n++"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", plant("p/p.go", source, found), 0)
	if err == nil {
		_, err = new(types.Config).Check("p", files, []*ast.File{file}, nil)
	}
	if err != nil {
		t.Error(err)
	}
}
