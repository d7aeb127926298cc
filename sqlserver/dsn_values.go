package sqlserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"strings"
)

// The functions here check a DSN's values, and rewrite them as the driver spells them.

const instanceForm = `[\pL\pN_$#-]+`

var (
	// addressForm is a host with an optional instance and port. Strings copied
	// from JSON or C# have two backslashes, and JDBC has a colon before the port.
	addressForm = regexp.MustCompile(`^(?i:tcp:\s*)?(\[[^\]]+\]|[\pL\pN_.-]+|\((?i:local|localhost)\)|[\da-fA-F.]*:[\da-fA-F.]*:[^\\,]*)` +
		`(?:\\+(` + instanceForm + `))?(?:\s*[,:]\s*(\d+))?$`)
	otherProtocol = regexp.MustCompile(`^(?i:(np|lpc|via|admin):\D|\\\\|\(localdb\))`)
)

type address struct{ host, instance, port string }

func parseAddress(key, text string) (address, error) {
	if otherProtocol.MatchString(text) {
		return address{}, fmt.Errorf("the DSN's %q is LocalDB, a named pipe, shared memory or the admin connection: %s", key, onlyTCP)
	}
	errForm := fmt.Errorf(`the DSN's %q is not a host; write it like db1.example.com, db1,1433 or db1\INSTANCE`, key)
	parts := addressForm.FindStringSubmatch(text)
	if parts == nil {
		return address{}, errForm
	}
	a := address{strings.Trim(parts[1], "[]"), parts[2], parts[3]}
	if _, err := netip.ParseAddr(a.host); err != nil && strings.ContainsAny(parts[1], "[:") {
		return address{}, errForm
	}
	if strings.EqualFold(a.host, "(localhost)") {
		a.host = "localhost"
	}
	return a, nil
}

func readAddress(params map[string]string) error {
	text := cmp.Or(params["address"], params["server"]) // ODBC and OLE DB may have both, and go by the address
	if text == "" {
		return errors.New("the DSN names no host; write it like " + dsnExample)
	}
	a, err := parseAddress("server", text)
	if err != nil {
		return err
	}
	params["server"] = a.host
	if instance := cmp.Or(a.instance, params["instance name"]); instance != "" {
		if !regexp.MustCompile("^" + instanceForm + "$").MatchString(instance) {
			return invalidValue("instance name")
		}
		params["server"] += `\` + instance
	}
	if a.port != "" {
		params["port"] = a.port
	}
	delete(params, "address")
	delete(params, "instance name")
	return nil
}

// readPartner splits the address of a mirror. The driver looks for it under the server's own instance name.
func readPartner(params map[string]string) error {
	const key = "failoverpartner"
	if params[key] == "" {
		return nil
	}
	partner, err := parseAddress(key, params[key])
	if err != nil {
		return err
	}
	params[key] = partner.host
	if partner.port != "" {
		params["failoverport"] = partner.port
	}
	_, instance, _ := strings.Cut(params["server"], `\`)
	if partner.instance != "" && params["failoverport"] == "" && !strings.EqualFold(partner.instance, instance) {
		return fmt.Errorf("the DSN's %q cannot be found by its instance's name; write it like db2,1433", key)
	}
	return nil
}

// choices are the values of a few keywords, by their folded spelling. An empty one is the default.
var choices = map[string]map[string]string{
	"encrypt": {
		"true": "true", "yes": "true", "mandatory": "true", "1": "true", "t": "true", "strict": "strict",
		"false": "false", "no": "false", "optional": "false", "0": "false", "f": "false", "disable": "disable",
	},
	"tlsmin":              {"1.0": "1.0", "1.1": "1.1", "1.2": "1.2", "1.3": "1.3"},
	"applicationintent":   {"readonly": "ReadOnly", "readwrite": ""},
	"integrated security": {"true": "true", "yes": "true", "sspi": "true", "1": "true", "false": "", "no": "", "0": ""},
}

// readChoices leaves nothing that the driver would pass over, or take for another value.
func readChoices(params map[string]string) error {
	for key, values := range choices {
		value, known := values[fold(params[key])]
		if !known && params[key] != "" {
			return invalidValue(key)
		}
		params[key] = value
	}
	if size := params["packet size"]; size == "0" || size == "-1" { // the server's default
		params["packet size"] = ""
	}
	maps.DeleteFunc(params, func(_, value string) bool { return value == "" })
	return nil
}

func settleEncryption(params map[string]string) {
	params["encrypt"] = cmp.Or(params["encrypt"], "true") // left out, the driver would accept any certificate, or none

	// Azure's JDBC strings name a wildcard for the host. The host's own name asks no less, and follows a redirect.
	host, _, _ := strings.Cut(params["server"], `\`)
	if _, domain, _ := strings.Cut(host, "."); strings.EqualFold(params["hostnameincertificate"], "*."+domain) {
		delete(params, "hostnameincertificate")
	}
}
