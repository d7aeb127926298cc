package doctor

import (
	"path/filepath"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"github.com/maintd/maintd/state"
)

func (c *chart) checkAccess(o Options) {
	c.check("access", "nobody else can read the state, and no service is shut out of it", func() error {
		dir, err := filepath.Abs(o.StateDir)
		if err != nil {
			return err
		}
		a := access{nameOf: state.AccountName}
		a.lists, err = state.AccessLists(dir)
		if err != nil {
			return err
		}
		a.user, err = state.CurrentAccount()
		if err != nil {
			return err
		}
		config := ""
		if o.Config != nil {
			config = o.Config.Source.Path
		}
		a.services, err = servicesUsing(dir, config)
		if err != nil {
			return err
		}
		c.judgeAccess(dir, a)
		return nil
	})
}

// servicesUsing reads the registry which, unlike the service manager, needs no administrator.
func servicesUsing(dir, config string) (found []serviceAccount, err error) {
	all, err := registry.OpenKey(registry.LOCAL_MACHINE, `SYSTEM\CurrentControlSet\Services`, registry.ENUMERATE_SUB_KEYS)
	if err != nil {
		return nil, err
	}
	defer all.Close()
	services, err := all.ReadSubKeyNames(0)
	if err != nil {
		return nil, err
	}
	for _, service := range services {
		args, name := readService(all, service)
		if !usesState(args, dir, config) {
			continue
		}
		account, err := state.AccountNamed(name)
		if err != nil {
			return nil, err
		}
		found = append(found, serviceAccount{service, name, account})
	}
	return found, nil
}

// readService returns nothing of what cannot be read: such a service is not maintd's.
func readService(all registry.Key, service string) (args []string, account string) {
	key, err := registry.OpenKey(all, service, registry.QUERY_VALUE)
	if err != nil {
		return nil, ""
	}
	defer key.Close()
	command, _, _ := key.GetStringValue("ImagePath")
	account, _, _ = key.GetStringValue("ObjectName")
	args, _ = windows.DecomposeCommandLine(command)
	return args, account
}
