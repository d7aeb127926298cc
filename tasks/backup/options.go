package backup

import (
	"time"

	"github.com/maintd/maintd/recovery"
	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/value"
)

// Task is a backup job's options.
type Task struct {
	Type     chain.Type `yaml:"type" oneof:"full diff log" help:"full (default), diff or log."`
	CopyOnly bool       `yaml:"copy_only" help:"Take a full or log backup that leaves the chain of the others as it is."`
	OnNoBase string     `yaml:"on_no_base" oneof:"full fail" help:"What a diff or log backup without a base or chain does: become a full one (default), or fail."`
	Verify   bool       `yaml:"verify" help:"Read each backup back with RESTORE VERIFYONLY."`

	Keep       value.Duration `yaml:"keep" help:"Delete the files that no restore to a time within this period needs. By default nothing is deleted."`
	KeepChains int            `yaml:"keep_chains" min:"0" help:"Keep this many full backups, with all that follows them, and delete what is older."`

	Directory     value.List `yaml:"directory" help:"Directories on the server to stripe over. Default: the server's backup directory."`
	URL           value.List `yaml:"url" help:"Azure containers (https://) or S3 buckets (s3://) to stripe over, in place of directory."`
	Mirror        value.List `yaml:"mirror" help:"Directories or URLs for a second copy. Enterprise edition only."`
	Credential    string     `yaml:"credential" help:"The server's credential with an Azure storage account key, for a page blob. Not for SAS."`
	S3Region      string     `yaml:"s3_region" help:"Region of the S3 bucket."`
	Files         int        `yaml:"files" min:"0" max:"64" help:"Files to stripe over. Default: one for each directory or URL."`
	MaxFileSize   value.Size `yaml:"max_file_size" help:"Add stripes, up to 64 or with a mirror 32, so that none holds more than this before compression."`
	MinStripeSize value.Size `yaml:"stripe_from" help:"Back up to a single file when the backup is smaller than this."`

	Folder        string `yaml:"folder" help:"Template of the subdirectories; '' for none. Default: {Server}/{DatabaseName}/{BackupType}_{CopyOnly}."`
	FileName      string `yaml:"file_name" help:"Template of the file name, to which a unique tag and the extension are added."`
	GroupFolder   string `yaml:"ag_folder" help:"Replaces folder for databases in an availability group."`
	GroupFileName string `yaml:"ag_file_name" help:"Replaces file_name for databases in an availability group."`
	Extension     string `yaml:"extension" help:"File extension. Default: bak, or trn for log backups."`
	NameCase      string `yaml:"name_case" oneof:"original lower upper" help:"Letter case of folders and file names: original (default), lower or upper."`
	NameTime      string `yaml:"name_time" oneof:"local utc" help:"Time in names: the server's local time (default), or utc."`
	Name          string `yaml:"name" help:"Name of the backup set in msdb."`
	Description   string `yaml:"description" help:"Description of the backup set in msdb."`

	Checksum             bool       `yaml:"checksum" help:"Check page checksums and write one for the backup. Default true."`
	Compress             *bool      `yaml:"compress" help:"Compress the backup. Default: where the edition can."`
	CompressionAlgorithm string     `yaml:"compression_algorithm" oneof:"ms_xpress qat_deflate zstd" help:"ms_xpress or qat_deflate (2022), or zstd (2025). Default: the server's."`
	CompressionLevel     string     `yaml:"compression_level" oneof:"low medium high" help:"low, medium or high (2025). Needs compression_algorithm."`
	Certificate          string     `yaml:"certificate" help:"Encrypt with this certificate in master."`
	AsymmetricKey        string     `yaml:"asymmetric_key" help:"Encrypt with this asymmetric key in master."`
	EncryptionAlgorithm  string     `yaml:"encryption_algorithm" oneof:"aes_128 aes_192 aes_256 triple_des_3key" help:"aes_256 (default), aes_192, aes_128 or triple_des_3key."`
	BufferCount          int        `yaml:"buffer_count" min:"0" help:"BUFFERCOUNT. Default: the server's choice."`
	MaxTransferSize      value.Size `yaml:"max_transfer_size" help:"MAXTRANSFERSIZE: a multiple of 64KB up to 4MB, or up to 20MB for URLs."`
	BlockSize            value.Size `yaml:"block_size" help:"BLOCKSIZE: a power of two from 512 to 64KB."`

	FullIfChanged     int            `yaml:"full_if_changed" min:"0" max:"100" help:"Take a full backup in place of a diff once this percentage of the database has changed."`
	FullIfSmaller     value.Size     `yaml:"full_if_smaller" help:"Take a full backup in place of a diff when the database is smaller than this."`
	MinLogSize        value.Size     `yaml:"min_log_size" help:"Skip a log backup with less log than this, unless max_log_interval has passed."`
	MaxLogInterval    value.Duration `yaml:"max_log_interval" help:"The longest that min_log_size may put off a log backup."`
	Updateability     string         `yaml:"updateability" oneof:"all read_write read_only" help:"Back up all databases (default), or only the read_write or read_only ones."`
	IncludeLogShipped bool           `yaml:"include_log_shipped" help:"Back up the logs of log-shipped databases too, which breaks the shipping unless copy_only is set."`
	IgnorePreference  bool           `yaml:"ignore_preference" help:"Always back up on an availability group's primary."`
	ForwarderLogs     bool           `yaml:"forwarder_logs" help:"Take log backups on the forwarder's side of a distributed availability group too. A restore then needs the files of both sides."`
}

func defaults() *Task {
	return &Task{
		Type: chain.Full, OnNoBase: "full", Checksum: true, NameCase: "original", NameTime: "local", Updateability: "all",
		Folder:   "{Server}/{DatabaseName}/{BackupType}_{CopyOnly}",
		FileName: "{Server}_{DatabaseName}_{BackupType}_{CopyOnly}_{Year}{Month}{Day}_{Hour}{Minute}{Second}_{FileNumber}",
	}
}

func (t *Task) policy() chain.Policy {
	return chain.Policy{Keep: time.Duration(t.Keep), Chains: t.KeepChains}
}

func (t *Task) terms() recovery.Terms {
	return recovery.Terms{Policy: t.policy(), Type: t.Type, CopyOnly: t.CopyOnly}
}

func (t *Task) retains() bool { return t.terms().Retains() }

func (t *Task) encrypts() bool { return t.Certificate != "" || t.AsymmetricKey != "" }

func (t *Task) medium() media.Medium {
	if len(t.URL) == 0 {
		return media.Disk
	}
	return media.Of(t.URL[0])
}

// roots lists the directories or URLs of the first copy.
func (t *Task) roots(serverDefault string) []string {
	switch {
	case len(t.URL) > 0:
		return t.URL
	case len(t.Directory) > 0:
		return t.Directory
	}
	return []string{serverDefault}
}

func (t *Task) usesDefaultDirectory() bool { return len(t.URL)+len(t.Directory) == 0 }
