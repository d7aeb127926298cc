package backup

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/value"
)

// The editions of engine edition 2 that compress and encrypt, which Web does not.
const (
	standardEdition          = -1534726760
	standardDeveloperEdition = -1785266663
)

func canCompress(server sqlserver.Server) bool {
	return server.Enterprise() || server.EditionID == standardEdition || server.EditionID == standardDeveloperEdition
}

// unsupported says why the server cannot take this job's backups, or is empty.
// Nothing that was asked for is left out silently.
func (t *Task) unsupported(server sqlserver.Server) string {
	switch {
	case server.Edition == sqlserver.AzureDatabase:
		return "Azure SQL Database takes its own backups, and allows no others; remove it from this job"
	case server.AmazonRDS:
		return "Amazon RDS takes its own backups, and allows no BACKUP statement; remove it from this job"
	case server.Edition == sqlserver.AzureInstance && (t.Type != chain.Full || !t.CopyOnly || t.medium() != media.Azure):
		return "a Managed Instance allows only type full with copy_only, to an https:// url"
	case server.Edition == sqlserver.AzureInstance && t.CompressionAlgorithm == "qat_deflate":
		return "a Managed Instance has no qat_deflate; choose another compression_algorithm"
	case max(t.Files, len(t.roots(""))) > t.maxStripes(server):
		return fmt.Sprintf("a backup can have at most %d files here", t.maxStripes(server))
	case len(t.Mirror) > 0 && !server.Enterprise():
		return "mirror needs Enterprise edition"
	case !canCompress(server) && (t.Compress != nil && *t.Compress || t.CompressionAlgorithm != ""):
		return "this edition cannot compress backups; leave the compression options out"
	case !canCompress(server) && t.encrypts():
		return "this edition cannot encrypt backups"
	case t.medium() == media.S3 && (!server.Since(2022) || server.Edition == sqlserver.Express):
		return "backup to S3 needs SQL Server 2022 or later, and not Express"
	case (t.CompressionAlgorithm == "zstd" || t.CompressionLevel != "") && !server.Since(2025):
		return "zstd and compression_level need SQL Server 2025 or later"
	case t.CompressionAlgorithm != "" && !server.Since(2022):
		return "compression_algorithm needs SQL Server 2022 or later"
	case t.MaxTransferSize > 4*value.MB && !server.Since(2022):
		return "a max_transfer_size above 4MB needs SQL Server 2022 or later"
	}
	return ""
}

// transferSize raises Azure's default, with which a blob ends at 48 GB.
func (t *Task) transferSize() value.Size {
	if t.medium() == media.Azure && t.Credential == "" {
		return cmp.Or(t.MaxTransferSize, 4*value.MB)
	}
	return t.MaxTransferSize
}

// backupSQL relies on new names: it overwrites nothing, as it has no INIT.
func (t *Task) backupSQL(server sqlserver.Server, database string, encrypted bool, copies [][]string) string {
	if encrypted {
		t = t.underTDE(server)
	}
	statement := "BACKUP DATABASE "
	if t.Type == chain.Log {
		statement = "BACKUP LOG "
	}
	statement += sqlserver.Name(database) + " TO " + media.Devices(copies[0])
	var with media.Clauses
	for _, mirror := range copies[1:] {
		statement += " MIRROR TO " + media.Devices(mirror)
		with.Add(true, "FORMAT") // SQL Server starts a mirrored set in no other way
	}
	with.Add(t.Type == chain.Diff, "DIFFERENTIAL")
	with.Add(t.CopyOnly, "COPY_ONLY")
	with.Add(t.Checksum, "CHECKSUM")
	with.Add(!t.Checksum, "NO_CHECKSUM")
	with.Add(canCompress(server), t.compressionSQL())
	with.Add(t.encrypts(), t.encryptionSQL())
	with.Add(t.BufferCount > 0, fmt.Sprintf("BUFFERCOUNT = %d", t.BufferCount))
	with.Add(t.transferSize() > 0, fmt.Sprintf("MAXTRANSFERSIZE = %d", t.transferSize()))
	with.Add(t.BlockSize > 0, fmt.Sprintf("BLOCKSIZE = %d", t.BlockSize))
	with.Add(t.Name != "", "NAME = "+sqlserver.Literal(t.Name))
	with.Add(t.Description != "", "DESCRIPTION = "+sqlserver.Literal(t.Description))
	return statement + append(with, t.access().Clauses("BACKUP")...).String()
}

func (t *Task) compressionSQL() string {
	switch {
	case t.Compress != nil && !*t.Compress:
		return "NO_COMPRESSION"
	case t.CompressionLevel != "":
		return strings.ToUpper(fmt.Sprintf("COMPRESSION (ALGORITHM = %s, LEVEL = %s)", t.CompressionAlgorithm, t.CompressionLevel))
	case t.CompressionAlgorithm != "":
		return strings.ToUpper(fmt.Sprintf("COMPRESSION (ALGORITHM = %s)", t.CompressionAlgorithm))
	}
	return "COMPRESSION"
}

func (t *Task) encryptionSQL() string {
	encryptor := "CERTIFICATE = " + sqlserver.Name(t.Certificate)
	if t.AsymmetricKey != "" {
		encryptor = "ASYMMETRIC KEY = " + sqlserver.Name(t.AsymmetricKey)
	}
	return fmt.Sprintf("ENCRYPTION (ALGORITHM = %s, SERVER %s)", strings.ToUpper(cmp.Or(t.EncryptionAlgorithm, "aes_256")), encryptor)
}

func verifyAllSQL(copies [][]string, checksum bool, a media.Access) string {
	var statements []string
	for _, stripes := range copies {
		statements = append(statements, media.VerifySQL(stripes, checksum, a))
	}
	return strings.Join(statements, ";\n")
}

func (t *Task) access() media.Access {
	return media.Access{Credential: t.Credential, S3Region: t.S3Region}
}
