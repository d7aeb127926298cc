package sqlserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	driver "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

// The ways to log in with Entra ID. The driver has them too, but fetches a token for every login.
const (
	entraDefault          = "ActiveDirectoryDefault"
	entraManagedIdentity  = "ActiveDirectoryManagedIdentity"
	entraWorkloadIdentity = "ActiveDirectoryWorkloadIdentity"
	entraServicePrincipal = "ActiveDirectoryServicePrincipal"
	entraAccessToken      = "ActiveDirectoryServicePrincipalAccessToken"
	entraClientAssertion  = "ActiveDirectoryClientAssertion"
	entraPassword         = "ActiveDirectoryPassword"
	entraEnvironment      = "ActiveDirectoryEnvironment"
	entraAzureCLI         = "ActiveDirectoryAzCli"
	entraDeveloperCLI     = "ActiveDirectoryAzureDeveloperCli"
	entraPipelines        = "ActiveDirectoryAzurePipelines"
)

// entraMethods has the settings that each one needs, apart from a secret, which may come later.
var entraMethods = map[string][]string{
	entraDefault: nil, entraManagedIdentity: nil, entraWorkloadIdentity: nil, entraAccessToken: nil,
	entraEnvironment: nil, entraAzureCLI: nil, entraDeveloperCLI: nil, entraPipelines: nil,
	entraServicePrincipal: {"user id"}, entraClientAssertion: {"user id"}, entraPassword: {"user id"},
}

// readAuthentication leaves one of entraMethods in fedauth, or nothing for any other login.
func readAuthentication(params map[string]string) error {
	const advice = "Active Directory Managed Identity, Service Principal or Default, which also takes the account of `az login`"
	asked := fold(params["fedauth"])
	delete(params, "fedauth")
	switch asked {
	case "", "sqlpassword", "notspecified":
		return nil
	case "activedirectorymsi":
		asked = fold(entraManagedIdentity)
	case "activedirectoryapplication":
		asked = fold(entraServicePrincipal)
	case "activedirectoryinteractive", "activedirectorydevicecode", "activedirectorydevicecodeflow":
		return errors.New(`the DSN's "Authentication" needs a person at each login, and maintd runs unattended; use ` + advice)
	case "activedirectoryintegrated":
		return errors.New(`the DSN's "Authentication" cannot be honoured: maintd cannot take a Windows account to Entra ID; use ` + advice)
	}
	for method, needs := range entraMethods {
		if fold(method) != asked {
			continue
		}
		params["fedauth"] = method
		if method == entraPassword && params["applicationclientid"] == "" { // the portal's string has none
			return errors.New(`the DSN's "Authentication" needs "applicationclientid", the id of an application that you ` +
				"have registered in Entra ID; add it, or use " + advice)
		}
		for _, key := range needs {
			if params[key] == "" {
				return fmt.Errorf("the DSN's %s needs %q; see docs/connections.md", method, key)
			}
		}
		return nil
	}
	return errors.New(`the DSN's "Authentication" or "fedauth" is not known; docs/connections.md lists the logins`)
}

var errNoToken = errors.New("no token from Entra ID")

func (d DSN) entraConnector(config msdsn.Config) (*driver.Connector, error) {
	workflow := byte(driver.FedAuthADALWorkflowPassword)
	switch d.params["fedauth"] {
	case entraManagedIdentity:
		workflow = driver.FedAuthADALWorkflowMSI
	case entraAccessToken:
		if !d.HasPassword() {
			return nil, errors.New("the DSN's " + entraAccessToken + " needs the token as its password")
		}
		return driver.NewSecurityTokenConnector(config, func(context.Context) (string, error) { return config.Password, nil })
	}
	return driver.NewActiveDirectoryTokenConnector(config, workflow, func(ctx context.Context, resource, authority string) (string, error) {
		purpose := tokenPurpose{resource, authority, config.Password}
		token, err := d.token.get(ctx, purpose, func() (azcore.AccessToken, error) { return d.fetchToken(ctx, purpose) })
		if err != nil {
			return "", fmt.Errorf("%w: %w", errNoToken, err)
		}
		return token, nil
	})
}

// fetchToken makes its credential afresh, which reads a certificate or token file that has been rotated.
func (d DSN) fetchToken(ctx context.Context, purpose tokenPurpose) (azcore.AccessToken, error) {
	credential, err := d.credential(path.Base(purpose.authority))
	if err != nil {
		return azcore.AccessToken{}, err
	}
	const allPermissions = "/.default"
	scope := strings.TrimSuffix(purpose.resource, allPermissions) + allPermissions
	return credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
}

// credential takes an application's user as CLIENT or CLIENT@TENANT.
func (d DSN) credential(serversTenant string) (azcore.TokenCredential, error) {
	client, ownTenant, _ := strings.Cut(d.User(), "@")
	tenant := cmp.Or(ownTenant, serversTenant)
	password := d.params["password"]
	switch d.params["fedauth"] {
	case entraManagedIdentity:
		var options azidentity.ManagedIdentityCredentialOptions
		if resource := d.params["resource id"]; resource != "" {
			options.ID = azidentity.ResourceID(resource)
		} else if client != "" {
			options.ID = azidentity.ClientID(client)
		}
		return azidentity.NewManagedIdentityCredential(&options)
	case entraWorkloadIdentity:
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientID: client, TenantID: ownTenant, TokenFilePath: d.params["tokenfilepath"],
		})
	case entraServicePrincipal:
		if file := d.params["clientcertpath"]; file != "" {
			return certificateCredential(tenant, client, file, password)
		}
		return azidentity.NewClientSecretCredential(tenant, client, password, nil)
	case entraClientAssertion:
		assertion := func(context.Context) (string, error) { return d.params["clientassertion"], nil }
		return azidentity.NewClientAssertionCredential(tenant, client, assertion, nil)
	case entraPassword:
		//nolint:staticcheck // deprecated since it has no second factor, but it is what the DSN asks for
		return azidentity.NewUsernamePasswordCredential(serversTenant, d.params["applicationclientid"], d.User(), password, nil)
	case entraEnvironment:
		return azidentity.NewEnvironmentCredential(nil)
	case entraAzureCLI:
		return azidentity.NewAzureCLICredential(nil)
	case entraDeveloperCLI:
		return azidentity.NewAzureDeveloperCLICredential(nil)
	case entraPipelines:
		return azidentity.NewAzurePipelinesCredential(
			cmp.Or(ownTenant, os.Getenv("AZURESUBSCRIPTION_TENANT_ID"), serversTenant),
			cmp.Or(client, os.Getenv("AZURESUBSCRIPTION_CLIENT_ID")),
			os.Getenv("AZURESUBSCRIPTION_SERVICE_CONNECTION_ID"), os.Getenv("SYSTEM_ACCESSTOKEN"), nil)
	}
	return azidentity.NewDefaultAzureCredential(nil)
}

func certificateCredential(tenant, client, file, password string) (azcore.TokenCredential, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	certificates, key, err := azidentity.ParseCertificates(data, []byte(password))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return azidentity.NewClientCertificateCredential(tenant, client, certificates, key, nil)
}
