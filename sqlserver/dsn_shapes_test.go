package sqlserver

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
)

// shapes are written as their tools write them. $P is the simulator's password.
// What each comes to is its String, without the scheme and the escapes.
var shapes = []struct{ source, text, want string }{
	{"portal, ADO.NET",
		`Server=tcp:shop.database.windows.net,1433;Initial Catalog=Shop;Persist Security Info=False;User ID=maintd;Password=$P;` +
			`MultipleActiveResultSets=False;Encrypt=True;TrustServerCertificate=False;Connection Timeout=30;`,
		`maintd@shop.database.windows.net:1433?database=Shop&encrypt=true&trustservercertificate=False`},
	{"portal, with its braces left",
		`Server=tcp:shop.database.windows.net,1433;Initial Catalog=Shop;User ID={maintd};Password={$P};Encrypt=True;`,
		`maintd@shop.database.windows.net:1433?database=Shop&encrypt=true`},
	{"portal, without a password",
		`Server=tcp:shop.database.windows.net,1433;Initial Catalog=Shop;Encrypt=True;TrustServerCertificate=False;Connection Timeout=30;` +
			`Authentication="Active Directory Default";`,
		`shop.database.windows.net:1433?database=Shop&encrypt=true&fedauth=ActiveDirectoryDefault&trustservercertificate=False`},
	{"portal, Managed Instance",
		`Server=tcp:mi.public.0a1b.database.windows.net,3342;Persist Security Info=False;User ID=maintd;Password=$P;Encrypt=True;`,
		`maintd@mi.public.0a1b.database.windows.net:3342?encrypt=true`},
	{"portal, ODBC",
		`Driver={ODBC Driver 18 for SQL Server};Server=tcp:shop.database.windows.net,1433;Database=Shop;Uid=maintd;Pwd={$P};` +
			`Encrypt=yes;TrustServerCertificate=no;Connection Timeout=30;`,
		`maintd@shop.database.windows.net:1433?database=Shop&encrypt=true&trustservercertificate=no`},
	{"portal, JDBC",
		`jdbc:sqlserver://shop.database.windows.net:1433;database=Shop;user=maintd;password=$P;encrypt=true;trustServerCertificate=false;` +
			`hostNameInCertificate=*.database.windows.net;loginTimeout=30;`,
		`maintd@shop.database.windows.net:1433?database=Shop&encrypt=true&trustservercertificate=false`},
	{"JDBC, a managed identity",
		`jdbc:sqlserver://shop.database.windows.net:1433;databaseName=Shop;authentication=ActiveDirectoryMSI;msiClientId=c1`,
		`c1@shop.database.windows.net:1433?database=Shop&encrypt=true&fedauth=ActiveDirectoryManagedIdentity`},
	{"JDBC, by properties",
		`jdbc:sqlserver://;serverName=db1;instanceName=HR;portNumber=1500;userName=maintd;password={$P};sendStringParametersAsUnicode=false`,
		`maintd@db1:1500/HR?encrypt=true`},
	{"JDBC, a wildcard for another domain",
		`jdbc:sqlserver://db1.corp.example\HR:1500;hostNameInCertificate=*.database.windows.net`,
		`db1.corp.example:1500/HR?encrypt=true&hostnameincertificate=*.database.windows.net`},
	{"Azure CLI, ODBC",
		`Driver={ODBC Driver 13 for SQL Server};Server=tcp:shop.database.windows.net,1433;Database=Shop;Uid=dba@shop;Encrypt=yes;`,
		`dba@shop@shop.database.windows.net:1433?database=Shop&encrypt=true`},
	{"a service principal",
		`Server=shop.database.windows.net; Authentication=Active Directory Service Principal; Encrypt=True; User Id=c1; Password=other`,
		`c1@shop.database.windows.net?encrypt=true&fedauth=ActiveDirectoryServicePrincipal`},
	{"a managed identity",
		`Server=shop.database.windows.net;Authentication="Active Directory Managed Identity";User Id=c1`,
		`c1@shop.database.windows.net?encrypt=true&fedauth=ActiveDirectoryManagedIdentity`},
	{"a workload identity",
		`Server=shop.database.windows.net;Authentication='Active Directory Workload Identity'`,
		`shop.database.windows.net?encrypt=true&fedauth=ActiveDirectoryWorkloadIdentity`},
	{"an Entra ID password",
		`Server=db1;User ID=dba@example.com;Password=other;Authentication="Active Directory Password";ApplicationClientId=c1`,
		`dba@example.com@db1?applicationclientid=c1&encrypt=true&fedauth=ActiveDirectoryPassword`},
	{"Management Studio",
		`Data Source=db1,1433;Persist Security Info=True;User ID=maintd;Password=$P;Pooling=False;MultipleActiveResultSets=False;` +
			`Encrypt=True;TrustServerCertificate=True;Application Name="SQL Server Management Studio";Command Timeout=0`,
		`maintd@db1:1433?app name=SQL Server Management Studio&encrypt=true&trustservercertificate=True`},
	{"Management Studio, this machine",
		`Data Source=.;Integrated Security=True;Persist Security Info=False;Pooling=False;Encrypt=False;Command Timeout=0`,
		`.?encrypt=false&integrated security=true`},
	{"Management Studio, a registered server",
		`data source=db1\HR;user id=maintd;password=$P;pooling=False;multiple active result sets=False;connect timeout=30;` +
			`encrypt=Strict;trust server certificate=False;packet size=4096;column encryption setting=Disabled`,
		`maintd@db1/HR?encrypt=strict&packet size=4096&trustservercertificate=False`},
	{"Visual Studio",
		`Data Source=db1;Initial Catalog=Shop;User ID=maintd;Password=$P;Connect Timeout=30;Encrypt=False;Trust Server Certificate=False;` +
			`Application Intent=ReadWrite;Multi Subnet Failover=False;Command Timeout=30`,
		`maintd@db1?database=Shop&encrypt=false&multisubnetfailover=False&trustservercertificate=False`},
	{"Visual Studio Code",
		`Data Source=localhost,14333;User ID=maintd;Password=$P;Pooling=False;Encrypt=Mandatory;Trust Server Certificate=True;` +
			`Authentication=SqlPassword;Application Name=editor;Connect Retry Count=1;Connect Retry Interval=10;Current Language=us_english`,
		`maintd@localhost:14333?app name=editor&encrypt=true&trustservercertificate=True`},
	{"Windows Forms designer",
		`workstation id=PC7;packet size=4096;integrated security=SSPI;data source="(local)";persist security info=False;initial catalog=Shop`,
		`(local)?database=Shop&encrypt=true&integrated security=true&packet size=4096&workstation id=PC7`},
	{"appsettings.json",
		`Server=.\\SQLEXPRESS;Database=Shop;Trusted_Connection=True;MultipleActiveResultSets=true`,
		`./SQLEXPRESS?database=Shop&encrypt=true&integrated security=true`},
	{"a pool",
		`Server=db1;uid=maintd;pwd='$P';Min Pool Size=5;Max Pool Size=200;Connection Lifetime=300;Enlist=false;Load Balance Timeout=30`,
		`maintd@db1?encrypt=true`},
	{"a listener",
		`Server=tcp:listener,1433;Database=Shop;User ID=maintd;Password="$P";ApplicationIntent=ReadWrite;MultiSubnetFailover=True`,
		`maintd@listener:1433?database=Shop&encrypt=true&multisubnetfailover=True`},
	{"a readable secondary",
		`Server=listener;User ID=maintd;Password=$P;Application Intent=READONLY`,
		`maintd@listener?applicationintent=ReadOnly&encrypt=true`},
	{"a mirror",
		`Data Source=db1;Failover Partner=tcp:db2,1500;Initial Catalog=Shop;Integrated Security=False;User ID=maintd;Password=$P`,
		`maintd@db1?database=Shop&encrypt=true&failoverpartner=db2&failoverport=1500`},
	{"an IP address",
		`Data Source=192.0.2.7, 1433;Network Library=DBMSSOCN;User ID=maintd;Password=$P;Encrypt=Optional`,
		`maintd@192.0.2.7:1433?encrypt=false`},
	{"IPv6", `Server=tcp:[2001:db8::7],1433;UID=maintd;PWD=$P`, `maintd@[2001:db8::7]:1433?encrypt=true`},
	{"IPv6, bare", `Server=::1;UID=maintd;PWD=$P`, `maintd@[::1]?encrypt=true`},
	{"on several lines",
		"Server = TCP: db1\\HR,1500 ;\r\n  User Id = maintd ;\r\n  Password = '$P' ;\r\n",
		`maintd@db1:1500/HR?encrypt=true`},
	{"a setting added at the end",
		`Server=db1;User ID=maintd;Password=$P;TrustServerCertificate=False;;trustservercertificate=true`,
		`maintd@db1?encrypt=true&trustservercertificate=true`},
	{"ODBC, Office",
		`ODBC;Description=Sales;DRIVER=SQL Server;SERVER=(local);UID=anna;Trusted_Connection=Yes;APP=Office;WSID=PC7;DATABASE=Shop`,
		`anna@(local)?app name=Office&database=Shop&encrypt=true&integrated security=true&workstation id=PC7`},
	{"ODBC, with an address",
		`DRIVER={SQL Server Native Client 11.0};SERVER=alias;UID=maintd;PWD=$P;Network=DBMSSOCN;Address=db1,1500;MARS_Connection=yes`,
		`maintd@db1:1500?encrypt=true`},
	{"ODBC, FreeTDS",
		`DRIVER={FreeTDS};SERVER=db1;PORT=1500;DATABASE=Shop;UID=maintd;PWD=$P;TDS_Version=7.4;ClientCharset=UTF-8`,
		`maintd@db1:1500?database=Shop&encrypt=true`},
	{"OLE DB",
		`Provider=MSOLEDBSQL19;Data Source=db1;Initial Catalog=Shop;User ID=maintd;Password=$P;Use Encryption for Data=Strict;`,
		`maintd@db1?database=Shop&encrypt=strict`},
	{"OLE DB, Excel",
		`Provider=SQLOLEDB.1;Password=$P;Persist Security Info=True;User ID=maintd;Data Source=db1;Use Procedure for Prepare=1;` +
			`Auto Translate=True;Packet Size=4096;Use Encryption for Data=False;Tag with column collation when possible=False`,
		`maintd@db1?encrypt=false&packet size=4096`},
	{"OLE DB, a data link",
		`Provider=SQLNCLI11.1;Integrated Security="";User ID=maintd;Password=$P;Initial Catalog="";Data Source=db1\HR;Packet Size=0;` +
			`Initial File Name="";MARS Connection=False;DataTypeCompatibility=0;Server SPN="";Application Intent=READWRITE;Access Token=""`,
		`maintd@db1/HR?encrypt=true`},
	{"go-mssqldb", `odbc:server=db1;user id=maintd;password={$P};port=1500`, `maintd@db1:1500?encrypt=true`},
	{"a URL", `sqlserver://maintd:$P@db1:1500/?Initial+Catalog=Shop&connection+timeout=30`, `maintd@db1:1500?database=Shop&encrypt=true`},
}

func TestConnectionStringsAreTakenAsTheirToolsWriteThem(t *testing.T) {
	server := simtest.Start(t, simtest.Shop(), simulator.Options{})
	issuer := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(issuer, simulator.CertificatePEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, shape := range shapes {
		t.Run(shape.source, func(t *testing.T) {
			dsn := mustParse(t, strings.ReplaceAll(shape.text, "$P", simulator.Password))
			if got, _ := url.QueryUnescape(dsn.String()); got != "sqlserver://"+shape.want {
				t.Errorf("got  %s\nwant sqlserver://%s", got, shape.want)
			}
			// init and import ola write the String, and keep the password apart.
			stored := mustParse(t, dsn.String()).WithPassword(dsn.params["password"])
			if stored.Reveal() != dsn.WithPassword(dsn.params["password"]).Reveal() {
				t.Errorf("reads back as %s", stored.Reveal())
			}
			if !strings.Contains(shape.text, "$P") {
				return
			}
			simulated := dsn.with("server", "127.0.0.1").with("certificate", issuer) // no name is looked up
			if err := logInAndOut(t, simulated, server); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestQuotedPasswords(t *testing.T) {
	for text, want := range map[string]string{
		`Password='a;b''c"d'`:                 `a;b'c"d`,
		`Password="a;b""c'd"`:                 `a;b"c'd`,
		`Password={a;b}}c{d}`:                 `a;b}c{d`,
		`Password= " a " `:                    ` a `,
		`Password="{a}"`:                      `{a}`,
		`Password="{your_password}"`:          `{your_password}`,
		`Password=a=b'c"d{`:                   `a=b'c"d{`,
		`Password={a}b`:                       `{a}b`,
		`Password=<Strong!Passw0rd>`:          `<Strong!Passw0rd>`,
		`Password="x://y;Encrypt=False"`:      `x://y;Encrypt=False`,
		`Driver={SQL Server};Pwd={}}a;'b}}}`:  `}a;'b}`,
		`Driver={SQL Server};Pwd='a`:          `'a`,
		`Driver={SQL Server};Pwd="a;b"`:       `a;b`,
		`Password=old;Persist Security Info;`: `old`,
	} {
		dsn := mustParse(t, "Server=db1;"+text+";User ID=u")
		if got := dsn.params["password"]; got != want || dsn.User() != "u" || !dsn.Encrypted() {
			t.Errorf("%s: password %q in %s", text, got, dsn)
		}
	}
}

func TestIntegratedSecurityGoesBeforeAUserWithoutAPassword(t *testing.T) {
	dsn := mustParse(t, "Server=db1;UID=anna;Trusted_Connection=Yes")
	for want, dsn := range map[string]DSN{"": dsn, "anna": dsn.WithPassword("hers")} {
		if config, err := dsn.config(); err != nil || config.User != want {
			t.Errorf("logs in as %q, want %q: %v", config.User, want, err)
		}
	}
}
