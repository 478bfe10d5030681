package checkpoint

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

const (
	withFilter = `git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'; echo '*.rot filter=rot' >.gitattributes; `
	withModule = `(mkdir ../lib; cd ../lib; git init -q; echo one >lib.txt; git add -A; git commit -qm lib)
		git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm module; `
)

func TestCheckpointsRestoreAndTheirDiffApplies(t *testing.T) {
	for name, c := range map[string]struct {
		setup, edit string
		want        []string
	}{
		"staged, unstaged, untracked and stashed": {
			usual + `echo s >>a.txt; git stash -q; echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt; echo u >u.txt`,
			`echo more >>u.txt; rm dir/b.txt; echo noise >x.log`, []string{"deleted dir/b.txt +0 -1", "modified u.txt +1 -0"},
		},
		"rename":    {usual, `mv a.txt dir/c.txt; echo 31 >>dir/c.txt`, []string{"renamed a.txt>dir/c.txt +1 -0"}},
		"binary":    {usual + `printf 'a\0b' >bin`, `printf 'a\0c\377' >bin`, []string{"modified bin +0 -0"}},
		"not UTF-8": {usual, `printf 'caf\351\n' >latin`, []string{"added latin +1 -0"}},
		"mode":      {usual + `git config core.fileMode true`, `chmod +x a.txt`, []string{"modified a.txt +0 -0"}},
		"links": {
			usual + `ln -s a.txt link`, `rm link; echo text >link; rm -r dir; ln -s /nowhere dir`,
			[]string{"added dir +1 -0", "deleted dir/b.txt +0 -1", "modified link +1 -1"},
		},
		"a directory becomes a link to its copy": {usual, `mv dir real; ln -s real dir`, []string{"added dir +1 -0", "renamed dir/b.txt>real/b.txt +0 -0"}},
		"names": {
			usual, `echo 1 >'a b'; echo 2 >日本語; echo 3 >'new` + "\n" + `line'; echo 4 >':(glob)*'; echo 5 >./-x; echo 6 >'q"\'`,
			[]string{"added -x +1 -0", "added :(glob)* +1 -0", "added a b +1 -0", "added new\nline +1 -0", `added q"\ +1 -0`, "added 日本語 +1 -0"},
		},
		"a patch in a patch": {usual, `echo 'diff --git a/a b/a' >p; echo 1 >q`, []string{"added p +1 -0", "added q +1 -0"}},
		"CRLF":               {usual + `printf 'a\r\nb\n' >mixed`, `printf 'c\r\n' >>mixed`, []string{"modified mixed +1 -0"}},
		"autocrlf": {
			usual + `git config core.autocrlf true; git config core.safecrlf true; rm a.txt; git checkout -q a.txt`, `printf '31\r\n' >>a.txt`, []string{"modified a.txt +1 -0"},
		},
		"eol": {
			usual + `echo '*.bat text eol=crlf' >.gitattributes; printf 'a\r\n' >x.bat; printf 'lf\n' >y.bat; git add -A; git commit -qm bat`,
			`printf 'b\r\n' >>x.bat`, []string{"modified x.bat +1 -0"},
		},
		"filter": {
			usual + withFilter + `echo plain >x.rot; git add -A; git commit -qm rot; echo dirty >>x.rot`, `echo more >>x.rot; echo new >y.rot`,
			[]string{"modified x.rot +1 -0", "added y.rot +1 -0"},
		},
		"submodule":                          {usual + withModule + `echo dirty >>lib/lib.txt`, `echo two >>lib/lib.txt; echo n >lib/new`, []string{"modified lib/lib.txt +1 -0", "added lib/new +1 -0"}},
		"nested repository without a commit": {usual + `git init -q inner; echo 1 >inner/f`, `echo 2 >>inner/f`, []string{"modified inner/f +1 -0"}},
		"unborn branch":                      {`git init -q; echo 1 >staged; git add staged`, `echo 2 >new`, []string{"added new +1 -0"}},
		"no files":                           {`git init -q`, `true`, nil},
		"merge in progress": {
			usual + `git checkout -qb other; echo x >dir/b.txt; git commit -qam x; git checkout -q main; echo y >dir/b.txt; git commit -qam y; git merge other || true`,
			`echo y >dir/b.txt`, []string{"modified dir/b.txt +0 -4"},
		},
		"sparse checkout":     {usual + `git sparse-checkout set --sparse-index none`, `echo 31 >>a.txt`, []string{"modified a.txt +1 -0"}},
		"assume-unchanged":    {usual + `git update-index --assume-unchanged a.txt; git update-index --skip-worktree dir/b.txt`, `echo 31 >>a.txt; echo c >>dir/b.txt`, []string{"modified a.txt +1 -0", "modified dir/b.txt +1 -0"}},
		"tracked but ignored": {usual + `echo '*.gen' >>.gitignore; echo 1 >x.gen; git add -f x.gen`, `echo 2 >>x.gen`, []string{"modified x.gen +1 -0"}},
		"linked worktree":     {usual + `git worktree add -q ../linked; cd ../linked`, `echo 31 >>a.txt`, []string{"modified a.txt +1 -0"}},
		"SHA-256":             {`export GIT_DEFAULT_HASH=sha256; ` + usual, `echo 31 >>a.txt; rm dir/b.txt`, []string{"modified a.txt +1 -0", "deleted dir/b.txt +0 -1"}},
		"a person's diff settings": {
			usual + `git config diff.noprefix true; git config color.ui always; git config diff.external false; git config diff.context 0
			git config diff.up.textconv false; echo '*.txt diff=up' >.gitattributes`, `echo 31 >>a.txt`, []string{"modified a.txt +1 -0"},
		},
		"a named pipe and a locked index": {usual + `touch .git/index.lock`, `rm a.txt; mkfifo a.txt`, []string{"deleted a.txt +0 -30"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, c.setup)
			const state = `cksum "$(git rev-parse --git-path index)" 2>&1 || true; git symbolic-ref HEAD; git for-each-ref; git stash list; git count-objects -v`
			was, before := s.sh(state), filesIn(t, s.top)
			change := s.change(c.edit)
			d := s.diff(change, 2)
			require.Equal(t, c.want, summary(d))
			require.Equal(t, was, s.sh(state))
			require.Empty(t, s.logged())

			after := filesIn(t, s.top)
			require.Equal(t, after, filesIn(t, s.restored(change.Repository, change.After)))
			top := s.restored(change.Repository, change.Before)
			require.Equal(t, before, filesIn(t, top))
			s.apply(top, d)
			require.Equal(t, after, filesIn(t, top))
		})
	}
}

func TestRandomEditsAreRestored(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s, random := newScene(t, usual), rand.New(rand.NewPCG(seed, 1))
			var checks []func()
			for range 6 {
				before := filesIn(t, s.top)
				change := s.around(func() {
					for range 1 + random.IntN(10) {
						editAtRandom(s, random)
					}
				})
				after := filesIn(t, s.top)
				checks = append(checks, func() {
					require.Equal(t, after, filesIn(t, s.restored(change.Repository, change.After)))
					top := s.restored(change.Repository, change.Before)
					require.Equal(t, before, filesIn(t, top))
					s.apply(top, s.diff(change, 1+random.IntN(4)))
					require.Equal(t, after, filesIn(t, top))
				})
			}
			for _, check := range checks {
				check()
			}
		})
	}
}

func editAtRandom(s *scene, random *rand.Rand) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	// vacant returns a path at which there is nothing, whatever was in the way.
	vacant := func() string {
		path := s.top
		for range random.IntN(3) {
			path = filepath.Join(path, pick("a", "b c", "ü"))
			if info, err := os.Lstat(path); err == nil && !info.IsDir() {
				require.NoError(s.t, os.Remove(path))
			}
		}
		require.NoError(s.t, os.MkdirAll(path, 0o700))
		path = filepath.Join(path, pick("a", "b c", "ü", "x.txt", "y\nz", "*", "x.log"))
		require.NoError(s.t, os.RemoveAll(path))
		return path
	}
	content := func() (text []byte) {
		for range random.IntN(12) {
			text = fmt.Append(text, random.IntN(9), pick("\n", "\n", "\n", "\n", "\n", "\r\n", "", "\xff\n", " \n"))
		}
		return append(text, pick("", "", "", "\x00")...)
	}
	files := filesIn(s.t, s.top)
	delete(files, ".gitignore")
	name := pick(append(slices.Sorted(maps.Keys(files)), "")...)
	old, regular := filepath.Join(s.top, name), strings.HasPrefix(files[name], "executable")
	var err error
	switch op := random.IntN(10); {
	case op == 0 && name != "":
		err = os.Remove(old)
	case op == 1 && name != "":
		aside := filepath.Join(s.top, "aside")
		require.NoError(s.t, os.Rename(old, aside))
		err = os.Rename(aside, vacant())
	case op == 2 && regular:
		err = os.Chmod(old, []os.FileMode{0o600, 0o700}[random.IntN(2)])
	case op == 3 && regular: // the size stays, and most likely the second too
		text, _ := os.ReadFile(old)
		slices.Reverse(text)
		err = os.WriteFile(old, text, 0o600)
	case op == 4 && regular:
		text, _ := os.ReadFile(old)
		err = os.WriteFile(old, append(text, content()...), 0o600)
	case op == 5:
		err = os.Symlink(pick("a", "..", "nowhere"), vacant())
	case op == 6:
		s.sh(pick("git add -A", "git add -A; git commit -q --allow-empty -m more", "git reset -q"))
	default:
		err = os.WriteFile(vacant(), content(), 0o600)
	}
	require.NoError(s.t, err)
}

func TestWhatIsLeftOutIsNamedAndNotTakenForDeleted(t *testing.T) {
	s := newScene(t, usual+`echo small >grows; echo built >out.bin; head -c 11000000 /dev/zero >tracked; git add tracked; head -c 11000000 /dev/zero >big`)
	change := s.change(`head -c 11000000 /dev/zero >grows; echo out.bin >>.gitignore`)
	s.change(`true`)
	require.Equal(t, []string{`checkpoints leave out "big" (new and over 10 MB)`, `checkpoints leave out "grows" (new and over 10 MB)`}, s.logged())
	d := s.diff(change, 10)
	require.Equal(t, []string{"modified .gitignore +1 -0"}, summary(d))
	require.Contains(t, d.Note, `"grows", "out.bin"`)
	require.Equal(t, []string{"big", "grows", "out.bin"}, LeftOut(t.Context(), change.Repository, change.After))
	require.Equal(t, []string{".gitignore", "a.txt", "dir/b.txt", "tracked"}, slices.Sorted(maps.Keys(filesIn(t, s.restored(change.Repository, change.After)))))
}

func TestAFileThatStopsBeingIgnoredIsNotTakenForNew(t *testing.T) {
	s := newScene(t, usual+`echo mine >dir/old.log`)
	d := s.diff(s.change(`echo '*.tmp' >.gitignore; echo 1 >new`), 10)
	require.Equal(t, []string{"modified .gitignore +1 -1", "added new +1 -0"}, summary(d))
	require.Contains(t, d.Note, `"dir/old.log"`)
}

func TestAnLFSFileIsShownAsItsPointerWhateverIsOnDiskNow(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("it needs git-lfs")
	}
	s := newScene(t, usual+`git lfs install --local; git lfs track '*.bin'; head -c 5000 /dev/zero >a.bin; git add -A; git commit -qm lfs`)
	d := s.diff(s.change(`echo small >a.bin`), 10)
	require.Contains(t, d.Files[0].Patch, "\n-size 5000\n")
	require.Contains(t, d.Files[0].Patch, "\n+size 6\n")
}

func TestAFileThatCannotBeReadIsLeftOut(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root reads every file")
	}
	s := newScene(t, usual)
	require.Equal(t, []string{"added new +1 -0"}, summary(s.diff(s.change(`chmod 0 a.txt; echo 1 >new`), 10)))
	require.Equal(t, []string{`checkpoints leave out "a.txt" (not readable)`}, s.logged())
}

func TestRestoreKeepsWhatASparseCheckoutLacked(t *testing.T) {
	s := newScene(t, usual+`git sparse-checkout set none`)
	change := s.change(`git sparse-checkout disable`)
	require.FileExists(t, filepath.Join(s.restored(change.Repository, change.Before), "dir", "b.txt"))
}

func TestDirectoriesThatHideThemselvesAndOtherWorktreesAreNotHeld(t *testing.T) {
	s := newScene(t, usual)
	change := s.change(`mkdir .trellis; echo '*' >.trellis/.gitignore; echo secret >.trellis/token; git worktree add -q inner`)
	require.Empty(t, s.diff(change, 10).Files)
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	s := newScene(t, usual)
	change := s.change(`for i in 1 2 3; do seq $i 3 300000 >f$i; done; seq 1 1200000 >huge; head -c 9000000 /dev/zero >zeros`)
	g, err := s.Range(t.Context(), "run", change)
	require.NoError(t, err)
	read := func(sel Selection) []view.FileDiff {
		d, err := s.Diff(t.Context(), g, sel)
		require.NoError(t, err)
		require.Equal(t, view.DiffStat{Files: 5, Added: 1_500_000}, d.Total)
		return d.Files
	}
	require.Len(t, read(Selection{Limit: 100}), 2)
	rest := read(Selection{Skip: 2, Limit: 100})
	require.Len(t, rest, 3)
	require.True(t, strings.HasSuffix(rest[0].Patch, "\n+300000\n"))
	for _, f := range rest[1:] {
		require.Equal(t, []string{"", "its patch is over 8 MB"}, []string{f.Patch, f.Omitted})
	}
	require.True(t, strings.HasSuffix(read(Selection{Path: "huge"})[0].Patch, "\n+1200000\n"))
	require.Empty(t, read(Selection{Path: "a.txt"}))
	require.Len(t, read(Selection{Limit: 100, Stat: true}), 5)
}
