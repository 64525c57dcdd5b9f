// Command mandoc writes gperf's man pages and shell completions, from its flag
// definitions, for a binary installed as NAME:
//
//	mandoc NAME /usr/local/share
//
// It is separate from gperf so that gperf does not link a Markdown renderer.
package main

import (
	"cmp"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"gperf/cmd/root"
	"gperf/cmd/version"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: mandoc NAME SHARE-FOLDER")
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(name, share string) error {
	cmd := root.Command()
	cmd.Use = name + strings.TrimPrefix(cmd.Use, cmd.Name())
	cmd.DisableAutoGenTag = true
	man, bash := filepath.Join(share, "man/man1"), filepath.Join(share, "bash-completion/completions")
	zsh, fish := filepath.Join(share, "zsh/site-functions"), filepath.Join(share, "fish/vendor_completions.d")
	for _, dir := range []string{man, bash, zsh, fish} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	toMarkdown(cmd)
	return errors.Join(
		doc.GenManTree(cmd, &doc.GenManHeader{Source: "gperf " + version.String(), Manual: "gperf manual"}, man),
		cmd.GenBashCompletionFileV2(filepath.Join(bash, name), true),
		cmd.GenZshCompletionFile(filepath.Join(zsh, "_"+name)),
		cmd.GenFishCompletionFile(filepath.Join(fish, name+".fish"), true),
	)
}

// toMarkdown prepares plain help texts for cobra's generator, which takes them
// for Markdown and would drop globs' stars. Its own list of options shows
// defaults in place of argument names, so --help's list is used instead.
func toMarkdown(cmd *cobra.Command) {
	cmd.InitDefaultHelpFlag()
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`)
	cmd.Long = escape.Replace(cmp.Or(cmd.Long, cmd.Short+".")) + "\n\n# OPTIONS\n```\n" + cmd.Flags().FlagUsagesWrapped(90) + "```\n"
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}
