package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"math"
	"path/filepath"
	"slices"
	"strings"
)

// mutant is one bug: text to put around a piece of a file, which switches that piece.
type mutant struct {
	path, place, what string
	from, to          int
	// instead is what a condition becomes. A statement, which is dropped, has none.
	instead string
}

var swaps = map[token.Token]token.Token{
	token.LSS: token.LEQ, token.LEQ: token.LSS, token.GTR: token.GEQ, token.GEQ: token.GTR,
	token.EQL: token.NEQ, token.NEQ: token.EQL, token.LAND: token.LOR, token.LOR: token.LAND,
}

// mutants lists a file's possible bugs: flipped conditions, moved bounds and dropped statements.
func mutants(path string, source []byte) (found []mutant, err error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, 0)
	if err != nil {
		return nil, err
	}
	text := func(n ast.Node) string {
		return string(source[files.Position(n.Pos()).Offset:files.Position(n.End()).Offset])
	}
	add := func(n ast.Node, instead string) {
		from, what := files.Position(n.Pos()), "drop "+text(n)
		if instead != "" {
			what = instead
		}
		place := fmt.Sprintf("%s/%s:%d:%d", filepath.Base(filepath.Dir(path)), filepath.Base(path), from.Line, from.Column)
		found = append(found, mutant{path, place, strings.Join(strings.Fields(what), " "), from.Offset, files.Position(n.End()).Offset, instead})
	}
	drop := func(statements []ast.Stmt) {
		for _, s := range statements {
			if droppable(s) {
				add(s, "")
			}
		}
	}
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.GenDecl:
			return n.Tok != token.CONST
		case *ast.BinaryExpr:
			if op, ok := swaps[n.Op]; ok {
				add(n, fmt.Sprintf("(%s) %s (%s)", text(n.X), op, text(n.Y)))
			}
		case *ast.IfStmt:
			add(n.Cond, "!("+text(n.Cond)+")")
		case *ast.SwitchStmt:
			for _, clause := range n.Body.List {
				if conditions := clause.(*ast.CaseClause).List; n.Tag == nil && len(conditions) > 0 {
					add(conditions[0], "!("+text(conditions[0])+")")
				}
			}
		case *ast.BlockStmt:
			drop(n.List)
		case *ast.CaseClause:
			drop(n.Body)
		}
		return true
	})
	return found, nil
}

// droppable statements leave code that compiles.
func droppable(s ast.Stmt) bool {
	switch s := s.(type) {
	case *ast.ExprStmt:
		call, _ := s.X.(*ast.CallExpr)
		return call == nil || types.ExprString(call.Fun) != "panic"
	case *ast.AssignStmt:
		return s.Tok != token.DEFINE
	case *ast.BranchStmt:
		return s.Tok == token.CONTINUE || s.Tok == token.BREAK
	case *ast.IncDecStmt:
		return true
	}
	return false
}

// plant returns a file with its share of the sample in it, each behind planted(its position).
func plant(path string, source []byte, sample []mutant) []byte {
	type insert struct {
		at, rank int
		text     string
	}
	var inserts []insert
	for id, m := range sample {
		if m.path != path {
			continue
		}
		before, after := fmt.Sprintf("if !planted(%d) { ", id), " }"
		if m.instead != "" {
			before, after = fmt.Sprintf("(planted(%[1]d) && (%[2]s) || !planted(%[1]d) && (", id, m.instead), "))"
		}
		// At one place, the wider piece opens first and closes last.
		inserts = append(inserts, insert{m.from, -m.to, before}, insert{m.to, math.MinInt32 - m.from, after})
	}
	slices.SortStableFunc(inserts, func(a, b insert) int { return cmp.Or(a.at-b.at, a.rank-b.rank) })
	var out []byte
	last := 0
	for _, i := range inserts {
		out, last = append(append(out, source[last:i.at]...), i.text...), i.at
	}
	return append(out, source[last:]...)
}
