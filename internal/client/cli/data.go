package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
	"forage/internal/client/userfiles"
	"forage/internal/files"
	"forage/job"
)

// cidOrName is how error messages describe the argument that most data commands take.
const cidOrName = "a CID or a name, which `forage data ls` lists"

func (a *app) data() *cobra.Command {
	data := console.Group("data", "Keep, share and get the files that jobs use",
		a.putData(), a.getData(), a.listData(), a.removeData(), a.pinData(), a.whereData(), a.shareData(), a.unshareData())
	data.Long = "Keep, share and get the files that jobs use. Each file or folder has a CID, an identifier that is\n" +
		"computed from its content. A site that has a copy holds a replica. A job asks for data with --data\n" +
		"PATH=CID or --data PATH=NAME."
	return data
}

func (a *app) putData() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:   "put PATH|URL",
		Short: "Store a file or folder at this site, and print its CID",
		Args:  console.Arguments("a file or folder", 1, 1),
		Long: "Store a file or folder at this site, and print its CID. It is kept until `forage data rm`, and only you\n" +
			"and your jobs can read it until you share it. An https:// or s3:// URL is downloaded first.",
		Example: "  forage data put genome.fa --name genome\n  forage run --data ref.fa=genome -- grep -c '>' ref.fa",
	}
	command.Flags().StringVar(&name, "name", "",
		"a `name` that you can use in place of the CID (default: the base name; none inside a task)")
	return a.reporting(command, func(ctx context.Context, args []string) (err error) {
		path := draft.WithoutFileScheme(args[0])
		if !command.Flags().Changed("name") && a.taskSocket() == "" {
			name = defaultDataName(path)
		}
		if err := files.CheckName(name); name != "" && err != nil {
			return console.UsageError{Err: err}
		}
		client := a.client()
		servers := a.servers(ctx, client)
		defer func() { servers.Close(err == nil) }()
		data, err := servers.Put(ctx, client, path, name)
		if err != nil {
			return err
		}
		return a.printCID(data)
	})
}

// defaultDataName returns the base name of a path, or nothing if that is not a valid name for data.
func defaultDataName(path string) string {
	if remote.IsURL(path) {
		path = "/" + remote.LastName(path)
	}
	whole, err := filepath.Abs(path)
	if err != nil || files.CheckName(filepath.Base(whole)) != nil {
		return ""
	}
	return filepath.Base(whole)
}

func (a *app) printCID(data api.Data) error {
	return a.Result(data, func() {
		a.Warn(data.Warnings)
		fmt.Fprintln(a.Stdout, data.CID)
	})
}

func (a *app) getData() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "get CID|NAME",
		Short: "Download a file or folder from whichever site has it",
		Args:  console.Arguments(cidOrName, 1, 1),
		Long: "Download a file or folder from whichever site has it. An existing file of the same name is replaced only\n" +
			"after the new one has arrived whole and been verified.",
	}
	command.Flags().StringVar(&to, "to", "",
		"the `path` to write, a folder to write into, or - for standard output (default: its name or CID)")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		switch err := checkRefs(args); {
		case err != nil:
			return err
		case to == "-" && a.JSON:
			return console.Usage("--json and --to - both want standard output")
		case to == "-":
			return userfiles.Cat(ctx, a.client(), args[0], a.Stdout, a.meter)
		}
		got, err := userfiles.Get(ctx, a.client(), args[0], to, a.meter)
		if err != nil {
			return err
		}
		return a.Result(got, func() {
			if got.Path != to {
				a.Say("wrote %s", got.Path)
			}
		})
	})
}

// checkRefs refuses arguments that are neither a CID nor a name, because each becomes part of a request's URL.
func checkRefs(refs []string) error {
	for _, ref := range refs {
		if files.CheckCID(ref) != nil && files.CheckName(ref) != nil {
			return console.Usage("%.80q is not %s", remote.Redact(ref), cidOrName)
		}
	}
	return nil
}

func (a *app) listData() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List your data, this site's data sets, and your outputs that were left at other sites",
	}
	command.Flags().BoolVar(&all, "all", false, "list every user's data (admin only)")
	return a.reporting(command, func(ctx context.Context, _ []string) error {
		listed, err := a.client().ListData(ctx, all)
		if err != nil {
			return err
		}
		return a.Result(listed, func() {
			if len(listed) == 0 {
				a.Say("there is no data yet; `forage data put` stores some")
				return
			}
			t := a.Table("NAME", "CID", "SIZE", "OWNER", "KIND", "SHARED WITH")
			for _, data := range listed {
				kind := string(data.Kind)
				if data.Kind == api.DataLeft {
					kind = fmt.Sprintf("left at %s by %s", data.Site, data.Job)
				}
				t.Row(cmp.Or(data.Name, "-"), cmp.Or(data.CID, "-"), job.FormatBytes(data.Size), cmp.Or(data.Owner, "-"),
					kind, strings.Join(data.SharedWith, ", "))
				a.Warn(data.Warnings)
			}
			t.Print()
		})
	})
}

func (a *app) removeData() *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:     "rm CID|NAME...",
		Aliases: []string{"unpin"},
		Short:   "Stop keeping data",
		Args:    console.Arguments(cidOrName, 1, console.Unlimited),
		Long: "Stop keeping data. Give a name to remove that name, or a CID to remove all your names for it. When its\n" +
			"last name is removed the data is no longer shared, and this site deletes its copy once no job or other\n" +
			"user needs it. This also gives up outputs that were left at another site.",
	}
	command.Flags().StringVar(&owner, "owner", "", "the `user` whose data it is (admin only)")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if err := checkRefs(args); err != nil {
			return err
		}
		client, removed := a.client(), []api.Data{}
		var failed error
		for _, ref := range args {
			data, err := client.RemoveData(ctx, ref, owner)
			switch {
			case err == nil:
				removed = append(removed, data)
			case isRefusal(err):
				a.Say("%v", err)
				failed = exitStatus(1)
			default:
				return err
			}
		}
		return cmp.Or(a.Result(removed, func() {
			for _, data := range removed {
				a.Warn(data.Warnings)
			}
		}), failed)
	})
}

func (a *app) pinData() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use: "pin CID", Short: "Keep a replica at this site", Args: console.Arguments(cidOrName, 1, 1),
		Long: "Copy data to this site, and keep it until `forage data rm`. Use it for data that was shared with you, or\n" +
			"for a job's outputs.",
	}
	command.Flags().StringVar(&name, "name", "", "a `name` that you can use in place of the CID")
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if err := checkRefs(args); err != nil {
			return err
		}
		data, err := userfiles.Pin(ctx, a.client(), args[0], name, a.meter)
		if err != nil {
			return err
		}
		return a.printCID(data)
	})
}

func (a *app) whereData() *cobra.Command {
	command := &cobra.Command{
		Use:   "where CID|NAME",
		Short: "List the sites from which you can get some data, best first",
		Args:  console.Arguments(cidOrName, 1, 1),
	}
	return a.reporting(command, func(ctx context.Context, args []string) error {
		if err := checkRefs(args); err != nil {
			return err
		}
		data, err := a.client().Data(ctx, args[0], true)
		if err != nil {
			return err
		}
		return a.Result(data, func() {
			t := a.Table("SITE", "SIZE", "KEPT UNTIL")
			for _, replica := range data.Replicas {
				until := ""
				if replica.KeptUntil != nil {
					until = replica.KeptUntil.Local().Format(time.DateTime)
				}
				t.Row(replica.Site, job.FormatBytes(data.Size), until)
			}
			t.Print()
		})
	})
}

func (a *app) shareData() *cobra.Command {
	return a.changeShares(&cobra.Command{
		Use: "share CID|NAME WHO...", Short: "Let others read data that you keep",
		Long: "Let others read data that you keep, and use it in their jobs. WHO is USER@SITE, a SITE for all its users,\n" +
			"or '*' for every member. They need its CID.",
		Example: "  forage data share genome ada@north south",
	}, (*api.Client).ShareData)
}

func (a *app) unshareData() *cobra.Command {
	return a.changeShares(&cobra.Command{
		Use:   "unshare CID|NAME WHO...",
		Short: "Withdraw a share",
		Long:  "Withdraw a share. Copies that others have already made stay theirs.",
	}, (*api.Client).UnshareData)
}

// shareChange is a method of the client that shares data with someone, or stops doing so.
type shareChange func(client *api.Client, ctx context.Context, ref, with string) (api.Data, error)

func (a *app) changeShares(command *cobra.Command, change shareChange) *cobra.Command {
	command.Args = console.Arguments("a CID or a name, and then USER@SITE, SITE or '*'", 2, console.Unlimited)
	return a.reporting(command, func(ctx context.Context, args []string) (err error) {
		if err := checkRefs(args[:1]); err != nil {
			return err
		}
		client, data := a.client(), api.Data{}
		for _, with := range args[1:] {
			if strings.Trim(with, ".") == "" {
				return console.Usage("%q is not USER@SITE, SITE or '*'", with)
			}
			if data, err = change(client, ctx, args[0], with); err != nil {
				return err
			}
		}
		return a.Result(data, func() { a.Say("%s is shared with %s", data.CID, cmp.Or(strings.Join(data.SharedWith, ", "), "nobody")) })
	})
}
