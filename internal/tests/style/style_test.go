package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

// eachFile parses every Go file of the project, and passes it on with its path from the project's root.
func eachFile(t *testing.T, files *token.FileSet, visit func(path string, file *ast.File)) {
	t.Helper()
	count := 0
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err == nil {
			count++
			visit(strings.TrimPrefix(path, root+"/"), file)
		}
		return err
	})
	if err != nil || count == 0 {
		t.Fatalf("read %d files: %v", count, err)
	}
}

// hiddenWrites finds the first clauses of if and switch statements that a reader would overlook. Such a
// clause may declare variables, or make a call whose error is then checked. It may do nothing else.
func hiddenWrites(file *ast.File) (found []ast.Stmt) {
	ast.Inspect(file, func(node ast.Node) bool {
		var first ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			first = node.Init
		case *ast.SwitchStmt:
			first = node.Init
		}
		if first != nil && !declaresOrSetsError(first) {
			found = append(found, first)
		}
		return true
	})
	return found
}

func declaresOrSetsError(statement ast.Stmt) bool {
	assignment, isAssignment := statement.(*ast.AssignStmt)
	if !isAssignment {
		return false
	}
	last, isName := assignment.Lhs[len(assignment.Lhs)-1].(*ast.Ident)
	return assignment.Tok == token.DEFINE || isName && last.Name == "err" && len(assignment.Rhs) == 1
}

func TestNoWriteIsHiddenInAnIf(t *testing.T) {
	files := token.NewFileSet()
	eachFile(t, files, func(path string, file *ast.File) {
		for _, statement := range hiddenWrites(file) {
			t.Errorf("%s:%d: give this statement a line of its own", path, files.Position(statement.Pos()).Line)
		}
	})
}

func TestHiddenWritesAreRecognised(t *testing.T) {
	for statement, hidden := range map[string]bool{
		"if v, ok := m[k]; ok {}":             false,
		"if s.file, err = f(); err != nil {}": false,
		"if s.count++; s.count > 1 {}":        true,
		"if s.name = f(); s.name != `` {}":    true,
		"if s.flush(); s.done {}":             true,
		"if s.n, err = 1, f(); err != nil {}": true,
		"switch s.n = f(); s.n {}":            true,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func f() {"+statement+"}", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(hiddenWrites(file)) > 0; got != hidden {
			t.Errorf("%s: hidden is %v, want %v", statement, got, hidden)
		}
	}
}

func TestEveryPackageOpensWithAComment(t *testing.T) {
	var all []string
	explained := map[string]bool{}
	eachFile(t, token.NewFileSet(), func(path string, file *ast.File) {
		if !strings.HasSuffix(path, "_test.go") {
			folder := filepath.Dir(path)
			all = append(all, folder)
			explained[folder] = explained[folder] || file.Doc != nil
		}
	})
	slices.Sort(all)
	for _, folder := range slices.Compact(all) {
		if !explained[folder] {
			t.Errorf("%s: the package has no comment that says how it works", folder)
		}
	}
}
