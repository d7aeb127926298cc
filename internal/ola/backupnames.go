package ola

import (
	"cmp"
	"regexp"
)

// Ola's layout for availability groups, which does not follow that for other databases as maintd's does.
const (
	groupFolder   = "{Server}/{DatabaseName}/{BackupType}_{CopyOnly}"
	groupFileName = "{Server}_{DatabaseName}_{BackupType}_{CopyOnly}_{Year}{Month}{Day}_{Hour}{Minute}{Second}_{FileNumber}"
)

var (
	separatorToken = regexp.MustCompile(`(?i)\{DirectorySeparator\}`)
	// No backup of maintd's is partial, and it adds the extension itself.
	needlessToken = regexp.MustCompile(`(?i)[_$-]?\{Partial\}|\.?\{FileExtension\}`)
	missingToken  = regexp.MustCompile(`(?i)[_$.-]?(\{Microsecond\}|\{MinorVersion\})`)
)

func (v *conversion) backupNames(kind string) {
	v.templates("@DirectoryStructure", "@AvailabilityGroupDirectoryStructure", "folder", groupFolder)
	v.templates("@FileName", "@AvailabilityGroupFileName", "file_name", groupFileName)
	extensions := map[string]string{"full": v.text("@FileExtensionFull"), "diff": v.text("@FileExtensionDiff"), "log": v.text("@FileExtensionLog")}
	v.setText("the file extension", option("extension"), extensions[kind])
	folders, files := v.choice("@DirectoryStructureCase", "LOWER", "UPPER"), v.choice("@FileNameCase", "LOWER", "UPPER")
	if folders != files {
		v.lose("@DirectoryStructureCase and @FileNameCase are not carried over apart: name_case applies to both")
	}
	v.setText("@FileNameCase", option("name_case"), cmp.Or(folders, files))
	v.carryChoice("@TokenTimezone", option("name_time"), "LOCAL", "UTC")
	v.carryText("@BackupSetName", option("name"))
	v.carryText("@Description", option("description"))
}

func (v *conversion) templates(parameter, groupParameter, name, groupDefault string) {
	template, given := v.template(parameter)
	if given && template == "" {
		v.set(parameter, option(name), "''")
	}
	v.setText(parameter, option(name), template)
	switch forGroups, givenForGroups := v.template(groupParameter); {
	case !givenForGroups && given:
		v.setDefault(groupParameter, option("ag_"+name), scalar(groupDefault), "availability groups use "+name)
	case givenForGroups && (!given || forGroups != template):
		// An empty ag_folder would stand for folder.
		v.setText(groupParameter, option("ag_"+name), cmp.Or(forGroups, "/"))
	}
}

func (v *conversion) template(parameter string) (template string, given bool) {
	template, given = v.value(parameter)
	for _, token := range missingToken.FindAllStringSubmatch(template, -1) {
		v.lose("%s in %s is not carried over: maintd has no such token, and ends each name in a unique tag", token[1], parameter)
	}
	template = missingToken.ReplaceAllString(needlessToken.ReplaceAllString(template, ""), "")
	return separatorToken.ReplaceAllString(template, "/"), given
}
