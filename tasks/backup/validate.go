package backup

import (
	"math/bits"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

var (
	plainWord = regexp.MustCompile(`^[A-Za-z0-9_-]*$`)
)

// oneOf puts a choice in lower case. An empty one is allowed where "" is listed.
func oneOf(p tasks.Problems, option string, choice *string, allowed ...string) {
	*choice = strings.ToLower(*choice)
	p.When(!slices.Contains(allowed, *choice), option, "%q is not one of %s", *choice, strings.TrimSuffix(strings.Join(allowed, ", "), ", "))
}

// Validate checks the options. Its paths are the server's, so none is relative.
func (t *Task) Validate(string) error { return tasks.Check(t.validate) }

func (t *Task) validate(p tasks.Problems) {
	oneOf(p, "type", (*string)(&t.Type), "full", "diff", "log")
	oneOf(p, "on_no_base", &t.OnNoBase, "full", "fail")
	oneOf(p, "updateability", &t.Updateability, "all", "read_write", "read_only")
	p.When(t.CopyOnly && t.Type == chain.Diff, "copy_only", "a differential backup cannot be copy-only")
	p.When(t.KeepChains < 0, "keep_chains", "cannot be negative")
	p.When(t.FullIfChanged < 0 || t.FullIfChanged > 100, "full_if_changed", "is a percentage, from 1 to 100")
	p.When(t.FullIfChanged > 0 && t.Type != chain.Diff, "full_if_changed", "applies only to type diff")
	p.When(t.FullIfSmaller > 0 && t.Type != chain.Diff, "full_if_smaller", "applies only to type diff")
	p.When(t.MinLogSize > 0 && t.Type != chain.Log, "min_log_size", "applies only to type log")
	p.When(t.MinLogSize > 0 && t.MaxLogInterval == 0, "min_log_size", "needs max_log_interval, or a quiet database would never be backed up")
	p.When(t.MinLogSize == 0 && t.MaxLogInterval > 0, "max_log_interval", "needs min_log_size; the job's schedule says how often it runs")
	t.validateTargets(p)
	t.validateNames(p)
	t.validateFormat(p)
}

func (t *Task) validateTargets(p tasks.Problems) {
	p.When(len(t.URL) > 0 && len(t.Directory) > 0, "url", "give either url or directory")
	checkPaths(p, "directory", t.Directory, media.Disk)
	checkPaths(p, "mirror", t.Mirror, t.medium())
	if len(t.URL) > 0 {
		checkPaths(p, "url", t.URL, max(t.medium(), media.Azure))
		const useLifecycle = "SQL Server cannot delete from a URL; expire old backups with the storage's lifecycle rules"
		p.When(t.Keep > 0, "keep", useLifecycle)
		p.When(t.KeepChains > 0, "keep_chains", useLifecycle)
	}

	roots := len(t.roots(""))
	p.When(t.Files < 0 || max(t.Files, roots) > maxDevices, "files", "a backup has from 1 to %d files", maxDevices)
	p.When(t.Files%roots != 0, "files", "%d files cannot be spread evenly over %d places", t.Files, roots)
	p.When(len(t.Mirror) > 0 && max(t.Files, roots)%len(t.Mirror) != 0, "mirror", "%d files cannot be spread evenly over %d places", max(t.Files, roots), len(t.Mirror))
	for _, mirror := range t.Mirror {
		same := func(root string) bool { return media.TrimSeparator(root) == media.TrimSeparator(mirror) }
		p.When(slices.ContainsFunc(t.roots(""), same), "mirror", "must be another place than the backup's own")
	}

	p.When(t.S3Region != "" && t.medium() != media.S3, "s3_region", "applies only to an s3:// url")
	p.When(!plainWord.MatchString(t.S3Region), "s3_region", "is a name such as eu-west-1")
	if t.Credential != "" {
		p.When(t.medium() != media.Azure, "credential", "applies only to an https:// url")
		p.When(max(t.Files, roots) > 1 || t.MaxFileSize > 0 || len(t.Mirror) > 0 || t.MaxTransferSize > 0 || t.BlockSize > 0, "credential",
			"a page blob is one file with no size options; use a SAS credential named after the container, and leave this out")
	}
}

// checkPaths never repeats a URL, which may hold a secret.
func checkPaths(p tasks.Problems, option string, paths []string, want media.Medium) {
	for _, path := range paths {
		switch {
		case media.Of(path) != want && want == media.Disk:
			p.Addf(option, "must be a directory on the server; a backup to a URL takes the option url")
		case want != media.Disk:
			u, err := url.Parse(path)
			valid := err == nil && media.Of(path) == want && (u.Scheme == "https" || u.Scheme == "s3") && u.Host != ""
			p.When(!valid, option, "must start with https:// or s3://, the same for all")
			p.When(valid && (u.User != nil || strings.ContainsAny(path, "?#")), option,
				"must hold no key or SAS token; store that on the server with CREATE CREDENTIAL")
		case !media.IsAbsolute(path):
			p.Addf(option, `%q is not a full path on the server, such as E:\Backup, \\host\share or /var/backup`, path)
		default:
			p.When(strings.ContainsAny(path, `*?"<>|`) || strings.ContainsFunc(path, unicode.IsControl), option,
				"%q has characters that a path cannot; write Windows paths in single quotes", path)
		}
	}
}

func (t *Task) validateNames(p tasks.Problems) {
	oneOf(p, "name_case", &t.NameCase, "original", "lower", "upper")
	oneOf(p, "name_time", &t.NameTime, "local", "utc")
	for _, template := range []struct {
		option, text string
		folder       bool
	}{{"folder", t.Folder, true}, {"ag_folder", t.GroupFolder, true}, {"file_name", t.FileName, false}, {"ag_file_name", t.GroupFileName, false}} {
		err := checkTemplate(template.text, template.folder)
		p.When(err != nil, template.option, "%v", err)
	}
	p.When(t.FileName == "", "file_name", "cannot be empty")
	t.Extension = strings.TrimPrefix(t.Extension, ".")
	p.When(!plainWord.MatchString(t.Extension), "extension", "may hold only letters and digits")
	p.When(pathLength(t.Name) > 128, "name", "is longer than 128 characters")
	p.When(pathLength(t.Description) > 255, "description", "is longer than 255 characters")
}

func (t *Task) validateFormat(p tasks.Problems) {
	oneOf(p, "compression_algorithm", &t.CompressionAlgorithm, "ms_xpress", "qat_deflate", "zstd", "")
	oneOf(p, "compression_level", &t.CompressionLevel, "low", "medium", "high", "")
	oneOf(p, "encryption_algorithm", &t.EncryptionAlgorithm, "aes_256", "aes_192", "aes_128", "triple_des_3key", "")
	uncompressed := t.Compress != nil && !*t.Compress
	p.When(uncompressed && t.CompressionAlgorithm != "", "compression_algorithm", "contradicts compress: false")
	p.When(t.CompressionLevel != "" && t.CompressionAlgorithm == "", "compression_level", "needs compression_algorithm")
	p.When(t.Certificate != "" && t.AsymmetricKey != "", "asymmetric_key", "give either certificate or asymmetric_key")
	p.When(t.EncryptionAlgorithm != "" && !t.encrypts(), "encryption_algorithm", "needs certificate or asymmetric_key")

	p.When(t.BufferCount < 0, "buffer_count", "cannot be negative")
	p.When(t.BlockSize != 0 && (t.BlockSize < 512 || t.BlockSize > 64*value.KB || bits.OnesCount64(uint64(t.BlockSize)) != 1),
		"block_size", "%v is not a power of two from 512 to 64KB", t.BlockSize)
	if size := t.MaxTransferSize; size != 0 {
		least, most := 64*value.KB, 4*value.MB
		if t.medium() != media.Disk {
			most = 20 * value.MB
		}
		if t.medium() == media.S3 {
			least = 5 * value.MB
			p.When(uncompressed, "max_transfer_size", "needs compression on S3")
		}
		p.When(size < least || size > most || size%(64*value.KB) != 0, "max_transfer_size", "%v is not a multiple of 64KB from %v to %v", size, least, most)
	}
	for option, size := range map[string]value.Size{"max_file_size": t.MaxFileSize, "stripe_from": t.MinStripeSize, "full_if_smaller": t.FullIfSmaller, "min_log_size": t.MinLogSize} {
		p.When(size > 0 && size < value.MB, option, "%v is less than 1MB; write it with a unit, such as 500MB", size)
	}
}
